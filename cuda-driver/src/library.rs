//! Loads the driver, and turns the status of a call into a result.

use std::ffi::{CStr, c_char, c_int};
use std::fmt;
use std::sync::LazyLock;

use libloading::Library;

const NAME: &str = "libcuda.so.1";

// SAFETY: the driver's initialisers have no preconditions.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new(NAME) }.ok());

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    NoDriver,
    NoFunction(&'static str),
    Failed {
        function: &'static str,
        status: c_int,
    },
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::NoDriver => write!(f, "{NAME} cannot be loaded"),
            Self::NoFunction(function) => write!(f, "{NAME} has no {function}"),
            Self::Failed { function, status } => {
                let name =
                    describe("cuGetErrorName", status).unwrap_or_else(|| format!("error {status}"));
                let meaning = describe("cuGetErrorString", status).unwrap_or_default();
                write!(f, "{function} gave {name}: {meaning}")
            }
        }
    }
}

fn describe(describer: &'static str, status: c_int) -> Option<String> {
    let mut text = std::ptr::null();
    // SAFETY: both describers have this type, and give a static string or null.
    unsafe {
        function::<unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int>(describer).ok()?(
            status, &mut text,
        );
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

/// # Safety
/// `F` must be the type of the function.
pub unsafe fn function<F: Copy>(name: &'static str) -> Result<F> {
    let library = LIBRARY.as_ref().ok_or(Error::NoDriver)?;
    // SAFETY: the caller vouches for the type, and the library is never unloaded.
    unsafe { library.get::<F>(name.as_bytes()) }
        .map(|symbol| *symbol)
        .map_err(|_| Error::NoFunction(name))
}

/// Calls a function of the driver. Each argument is written with its C type: `call!(cuInit(0 => c_uint))`.
macro_rules! call {
    ($name:ident($($value:expr => $type:ty),* $(,)?)) => {
        $crate::library::function::<unsafe extern "C" fn($($type),*) -> std::ffi::c_int>(stringify!($name)).and_then(
            |function| match function($($value),*) {
                0 => Ok(()),
                status => Err($crate::Error::Failed { function: stringify!($name), status }),
            },
        )
    };
}
pub(crate) use call;
