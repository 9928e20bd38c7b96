//! Memory and kernels on one device. All work goes to the default stream.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::ptr;

use crate::library::call;
use crate::{Device, Result};

/// An opaque pointer from the driver. It is held as an integer, since any thread may use it.
type Handle = usize;
type DevicePointer = u64;

const DEFAULT_STREAM: Handle = 0;
const THREADS_PER_BLOCK: u32 = 256;

/// A device's primary context, which is retained until the process exits.
#[derive(Clone, Copy)]
pub struct Context {
    handle: Handle,
    /// Whether memory can come from the driver's pools, which make small allocations much cheaper.
    has_memory_pools: bool,
}

/// A compiled kernel, ready to launch in the context that loaded it.
pub struct Kernel {
    context: Context,
    function: Handle,
}

/// An array in device memory, which is freed on drop. Every bit pattern must be a valid `T`.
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

    /// Has the driver compile `ptx` for this context's device, and returns the kernel called
    /// `name`.
    pub fn kernel(self, ptx: &CStr, name: &CStr) -> Result<Kernel> {
        self.make_current()?;
        let mut module = 0;
        let mut function = 0;
        // SAFETY: the pointers are to handles, and to null-terminated strings.
        unsafe {
            call!(cuModuleLoadData(&mut module => *mut Handle, ptx.as_ptr() => *const c_char))?;
            call!(cuModuleGetFunction(
                &mut function => *mut Handle,
                module => Handle,
                name.as_ptr() => *const c_char,
            ))?;
        }
        Ok(Kernel {
            context: self,
            function,
        })
    }

    /// Allocates a buffer of `length` elements, and leaves it uninitialised.
    pub fn allocate<T>(self, length: usize) -> Result<Buffer<T>> {
        self.make_current()?;
        let bytes = length * size_of::<T>();
        let mut pointer = 0;
        // SAFETY: the pointer is to a device pointer.
        unsafe {
            if self.has_memory_pools {
                call!(cuMemAllocAsync(
                    &mut pointer => *mut DevicePointer,
                    bytes => usize,
                    DEFAULT_STREAM => Handle,
                ))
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

    /// Copies `values` into a new buffer on the device.
    pub fn upload<T: Copy>(self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.allocate(values.len())?;
        // SAFETY: both sides have this many bytes, and the copy finishes before the borrow of
        // `values` ends.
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

    /// Waits for all queued work to finish. If a kernel failed, this call returns its error.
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
    /// Launches the kernel on `threads` threads, rounded up to a multiple of 256.
    ///
    /// # Safety
    /// The kernel's parameters must be `buffers` followed by `numbers`, and it must not access
    /// memory outside them.
    pub unsafe fn launch<T>(
        &self,
        threads: u32,
        buffers: &[&Buffer<T>],
        numbers: &[u32],
    ) -> Result<()> {
        self.context.make_current()?;
        // The driver takes a pointer to each argument.
        let mut arguments: Vec<*const c_void> = Vec::with_capacity(buffers.len() + numbers.len());
        for buffer in buffers {
            arguments.push(ptr::from_ref(&buffer.pointer).cast());
        }
        for number in numbers {
            arguments.push(ptr::from_ref(number).cast());
        }
        let blocks = threads.div_ceil(THREADS_PER_BLOCK);
        let shared_memory_bytes = 0;
        // SAFETY: the driver copies the arguments before it returns, and the caller guarantees the
        // rest.
        unsafe {
            call!(cuLaunchKernel(
                self.function => Handle,
                blocks => c_uint, 1 => c_uint, 1 => c_uint,
                THREADS_PER_BLOCK => c_uint, 1 => c_uint, 1 => c_uint,
                shared_memory_bytes => c_uint,
                DEFAULT_STREAM => Handle,
                arguments.as_ptr() => *const *const c_void,
                ptr::null_mut() => *mut *mut c_void,
            ))
        }
    }
}

impl<T: Copy + Default> Buffer<T> {
    /// Copies the buffer to the host, once all queued work has finished.
    pub fn download(&self) -> Result<Vec<T>> {
        self.context.make_current()?;
        let mut values = vec![T::default(); self.length];
        // SAFETY: both sides have this many bytes, and the copy finishes before `values` is used.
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
        if self.context.make_current().is_err() {
            return;
        }
        // SAFETY: the memory came from the matching allocation call, and is freed after the work
        // that uses it.
        let _ = unsafe {
            if self.context.has_memory_pools {
                call!(cuMemFreeAsync(self.pointer => DevicePointer, DEFAULT_STREAM => Handle))
            } else {
                call!(cuMemFree_v2(self.pointer => DevicePointer))
            }
        };
    }
}
