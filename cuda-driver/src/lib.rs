//! The few calls of NVIDIA's CUDA driver that ci-run and its engine need, as `cuda.h` declares them.
//!
//! The driver is loaded at run time, and only as `libcuda.so.1`. The name without a version, which other bindings try
//! first, often leads to the toolkit's link stub, in which every call fails.

mod context;
mod library;

use std::ffi::{CStr, c_char, c_int, c_uint};

pub use context::{Buffer, Context, Kernel};
use library::call;
pub use library::{Error, Result};

/// One of the devices that `CUDA_VISIBLE_DEVICES` shows.
#[derive(Clone, Copy)]
pub struct Device(c_int);

pub fn devices() -> Result<Vec<Device>> {
    let mut count = 0;
    // SAFETY: the pointer is to an integer.
    unsafe {
        call!(cuInit(0 => c_uint))?;
        call!(cuDeviceGetCount(&mut count => *mut c_int))?;
    }
    (0..count).map(Device::at).collect()
}

impl Device {
    fn at(ordinal: c_int) -> Result<Self> {
        let mut handle = 0;
        // SAFETY: the pointer is to an integer.
        unsafe { call!(cuDeviceGet(&mut handle => *mut c_int, ordinal => c_int)) }?;
        Ok(Self(handle))
    }

    pub fn name(self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the buffer is longer than the length given.
        unsafe {
            call!(cuDeviceGetName(name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, self.0 => c_int))
        }?;
        Ok(CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned())
    }

    /// For a MIG slice this is its own UUID, or before CUDA 11.4 its board's.
    pub fn uuid(self) -> Result<[u8; 16]> {
        let mut uuid = [0; 16];
        // SAFETY: a `CUuuid` is 16 bytes.
        unsafe {
            match call!(cuDeviceGetUuid_v2(uuid.as_mut_ptr() => *mut u8, self.0 => c_int)) {
                Err(Error::NoFunction(_)) => {
                    call!(cuDeviceGetUuid(uuid.as_mut_ptr() => *mut u8, self.0 => c_int))
                }
                result => result,
            }
        }?;
        Ok(uuid)
    }

    fn has_memory_pools(self) -> bool {
        const MEMORY_POOLS_SUPPORTED: c_int = 115;
        let mut value = 0;
        // SAFETY: the pointer is to an integer.
        let asked = unsafe {
            call!(cuDeviceGetAttribute(&mut value => *mut c_int, MEMORY_POOLS_SUPPORTED => c_int, self.0 => c_int))
        };
        asked.is_ok() && value != 0
    }
}
