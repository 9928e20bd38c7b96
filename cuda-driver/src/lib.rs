//! Bindings for the few functions of NVIDIA's CUDA driver that ci-run and its engine need,
//! following `cuda.h`.
//!
//! The driver is loaded at run time, and only by the name `libcuda.so.1`. Other bindings try
//! `libcuda.so` first, but that name often leads to the toolkit's link stub, in which every call
//! fails.

mod context;
mod library;

use std::ffi::{CStr, c_char, c_int, c_uint};

pub use context::{Buffer, Context, Kernel};
use library::call;
pub use library::{Error, Result};

/// A device that is visible to this process, as `CUDA_VISIBLE_DEVICES` decides.
#[derive(Clone, Copy)]
pub struct Device(c_int);

/// Initialises the driver, and returns the visible devices in the order of their CUDA ordinals.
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
        let mut buffer = [0u8; 256];
        // SAFETY: the buffer is longer than the length given.
        unsafe {
            call!(cuDeviceGetName(
                buffer.as_mut_ptr().cast() => *mut c_char,
                255 => c_int,
                self.0 => c_int,
            ))
        }?;
        let name = CStr::from_bytes_until_nul(&buffer).unwrap_or_default();
        Ok(name.to_string_lossy().into_owned())
    }

    /// Returns the device's UUID. For a MIG slice, drivers older than CUDA 11.4 return the UUID of
    /// its board.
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
        let result = unsafe {
            call!(cuDeviceGetAttribute(
                &mut value => *mut c_int,
                MEMORY_POOLS_SUPPORTED => c_int,
                self.0 => c_int,
            ))
        };
        result.is_ok() && value != 0
    }
}
