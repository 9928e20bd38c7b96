//! Loads the driver, and turns the status of a call into a result.

use std::ffi::{CStr, c_char, c_int};
use std::fmt;
use std::sync::LazyLock;

use libloading::Library;

const NAME: &str = "libcuda.so.1";

// SAFETY: the driver's initialisers have no preconditions.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new(NAME) }.ok());

pub type Result<T> = std::result::Result<T, Error>;

/// The reason why a call to the driver failed.
#[derive(Debug)]
pub enum Error {
    /// The driver's library could not be loaded.
    NoDriver,
    /// The driver lacks the named function, probably because it is too old.
    NoFunction(&'static str),
    /// The function returned a status other than success.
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
                let name = describe_status("cuGetErrorName", status)
                    .unwrap_or_else(|| format!("error {status}"));
                let meaning = describe_status("cuGetErrorString", status).unwrap_or_default();
                write!(f, "{function} gave {name}: {meaning}")
            }
        }
    }
}

/// Asks the driver for a text about `status`. `function_name` is `cuGetErrorName` or
/// `cuGetErrorString`.
fn describe_status(function_name: &'static str, status: c_int) -> Option<String> {
    type Describe = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
    let mut text = std::ptr::null();
    // SAFETY: both functions have this type, and set `text` to a static string or to null.
    unsafe {
        let describe = function::<Describe>(function_name).ok()?;
        describe(status, &mut text);
        if text.is_null() {
            return None;
        }
        Some(CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

/// Looks up a function of the driver by name.
///
/// # Safety
/// `F` must be the type of the function.
pub unsafe fn function<F: Copy>(name: &'static str) -> Result<F> {
    let library = LIBRARY.as_ref().ok_or(Error::NoDriver)?;
    // SAFETY: the caller guarantees the type, and the library is never unloaded.
    match unsafe { library.get::<F>(name.as_bytes()) } {
        Ok(symbol) => Ok(*symbol),
        Err(_) => Err(Error::NoFunction(name)),
    }
}

/// Calls a function of the driver. Each argument is written with its C type: `call!(cuInit(0 =>
/// c_uint))`.
macro_rules! call {
    ($name:ident($($value:expr => $type:ty),* $(,)?)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> std::ffi::c_int;
        let name = stringify!($name);
        $crate::library::function::<Function>(name).and_then(|function| {
            match function($($value),*) {
                0 => Ok(()),
                status => Err($crate::Error::Failed { function: name, status }),
            }
        })
    }};
}
pub(crate) use call;
