//! Memory and kernels on one device. All work goes to the default stream.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;

use crate::library::call;
use crate::{Device, Result};

/// An opaque pointer of the driver's, which any thread may use.
type Handle = usize;
type DevicePointer = u64;

const DEFAULT_STREAM: Handle = 0;
const THREADS_PER_BLOCK: u32 = 256;

/// A device's primary context. It lasts as long as the process.
#[derive(Clone, Copy)]
pub struct Context {
    handle: Handle,
    /// A pool makes small allocations much cheaper.
    has_memory_pools: bool,
}

pub struct Kernel {
    context: Context,
    function: Handle,
}

/// Numbers on the device. Every pattern of bits must be a valid `T`.
pub struct Buffer<T> {
    context: Context,
    pointer: DevicePointer,
    length: usize,
    element: PhantomData<T>,
}

impl Context {
    pub fn of(device: Device) -> Result<Self> {
        let mut handle = 0;
        // SAFETY: the pointer is to a handle.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut handle => *mut Handle, device.0 => c_int)) }?;
        Ok(Self {
            handle,
            has_memory_pools: device.has_memory_pools(),
        })
    }

    /// The driver compiles the PTX for whatever device it has.
    pub fn kernel(self, ptx: &CStr, name: &CStr) -> Result<Kernel> {
        self.make_current()?;
        let mut module = 0;
        let mut function = 0;
        // SAFETY: the pointers are to handles, and to strings that end in a null.
        unsafe {
            call!(cuModuleLoadData(&mut module => *mut Handle, ptx.as_ptr() => *const c_char))?;
            call!(cuModuleGetFunction(&mut function => *mut Handle, module => Handle, name.as_ptr() => *const c_char))?;
        }
        Ok(Kernel {
            context: self,
            function,
        })
    }

    /// The values are whatever the memory held.
    pub fn allocate<T>(self, length: usize) -> Result<Buffer<T>> {
        self.make_current()?;
        let bytes = length * size_of::<T>();
        let mut pointer = 0;
        // SAFETY: the pointer is to a device pointer.
        unsafe {
            if self.has_memory_pools {
                call!(cuMemAllocAsync(&mut pointer => *mut DevicePointer, bytes => usize, DEFAULT_STREAM => Handle))
            } else {
                call!(cuMemAlloc_v2(&mut pointer => *mut DevicePointer, bytes => usize))
            }
        }?;
        Ok(Buffer {
            context: self,
            pointer,
            length,
            element: PhantomData,
        })
    }

    pub fn upload<T: Copy>(self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.allocate(values.len())?;
        // SAFETY: both sides have this many bytes, and the copy has ended before `values` can go.
        unsafe {
            call!(cuMemcpyHtoDAsync_v2(
                buffer.pointer => DevicePointer,
                values.as_ptr().cast() => *const c_void,
                size_of_val(values) => usize,
                DEFAULT_STREAM => Handle,
            ))
        }?;
        self.synchronize()?;
        Ok(buffer)
    }

    /// Waits for all work so far. A kernel's failure shows here.
    pub fn synchronize(self) -> Result<()> {
        self.make_current()?;
        // SAFETY: the default stream always exists.
        unsafe { call!(cuStreamSynchronize(DEFAULT_STREAM => Handle)) }
    }

    fn make_current(self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { call!(cuCtxSetCurrent(self.handle => Handle)) }
    }
}

impl Kernel {
    /// Starts so many threads, rounded up to a multiple of 256. The kernel takes the buffers, and then the numbers.
    ///
    /// # Safety
    /// These must be the kernel's parameters, and it must stay inside the buffers.
    pub unsafe fn launch<T>(
        &self,
        threads: u32,
        buffers: &[&Buffer<T>],
        numbers: &[u32],
    ) -> Result<()> {
        self.context.make_current()?;
        let pointers = buffers
            .iter()
            .map(|buffer| (&raw const buffer.pointer).cast::<c_void>());
        let arguments: Vec<_> = pointers
            .chain(numbers.iter().map(|number| (&raw const *number).cast()))
            .collect();
        // SAFETY: the driver copies the arguments before it returns, and the caller vouches for the rest.
        unsafe {
            call!(cuLaunchKernel(
                self.function => Handle,
                threads.div_ceil(THREADS_PER_BLOCK) => c_uint, 1 => c_uint, 1 => c_uint,
                THREADS_PER_BLOCK => c_uint, 1 => c_uint, 1 => c_uint,
                0 => c_uint,
                DEFAULT_STREAM => Handle,
                arguments.as_ptr() => *const *const c_void,
                null_mut() => *mut *mut c_void,
            ))
        }
    }
}

impl<T: Copy + Default> Buffer<T> {
    pub fn download(&self) -> Result<Vec<T>> {
        self.context.make_current()?;
        let mut values = vec![T::default(); self.length];
        // SAFETY: both sides have this many bytes, and the copy has ended before `values` is used.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(
                values.as_mut_ptr().cast() => *mut c_void,
                self.pointer => DevicePointer,
                self.length * size_of::<T>() => usize,
                DEFAULT_STREAM => Handle,
            ))
        }?;
        self.context.synchronize()?;
        Ok(values)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: the memory came from the matching call, and is freed after the work that uses it.
        let _ = self.context.make_current().and_then(|()| unsafe {
            if self.context.has_memory_pools {
                call!(cuMemFreeAsync(self.pointer => DevicePointer, DEFAULT_STREAM => Handle))
            } else {
                call!(cuMemFree_v2(self.pointer => DevicePointer))
            }
        });
    }
}
