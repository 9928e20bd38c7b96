"""The second test fails on purpose with a sticky CUDA error, which makes all later CUDA calls in its process fail."""

import ctypes

import pytest

PTX = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry store_one(.param .u64 word)
{
    .reg .b64 %address;
    ld.param.u64 %address, [word];
    st.global.u32 [%address], 1;
    ret;
}
"""


class Cuda:
    """A CUDA context on the first device, with the kernel above loaded."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        device = ctypes.c_int()
        context = ctypes.c_void_p()
        module = ctypes.c_void_p()
        self.kernel = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)
        self.call("cuModuleLoadData", ctypes.byref(module), PTX)
        self.call("cuModuleGetFunction", ctypes.byref(self.kernel), module, b"store_one")

    def call(self, function, *arguments):
        status = getattr(self.library, function)(*arguments)
        if status:
            meaning = ctypes.c_char_p()
            self.library.cuGetErrorString(status, ctypes.byref(meaning))
            raise RuntimeError(f"{function}: {(meaning.value or b'').decode()} ({status})")

    def store_one(self, address):
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address))
        grid = (1, 1, 1)
        block = (1, 1, 1)
        self.call("cuLaunchKernel", self.kernel, *grid, *block, 0, None, arguments, None)
        self.call("cuCtxSynchronize")

    def compute(self):
        """Runs the kernel on valid memory, and returns the value that it stored."""
        address = ctypes.c_uint64()
        word = ctypes.c_uint32()
        size = ctypes.c_size_t(ctypes.sizeof(word))
        self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        self.store_one(address)
        self.call("cuMemcpyDtoH_v2", ctypes.byref(word), address, size)
        return word.value


@pytest.fixture(scope="session")
def cuda():
    return Cuda()


def test_before(cuda):
    assert cuda.compute() == 1


def test_illegal_address(cuda):
    cuda.store_one(ctypes.c_uint64(0))


def test_after(cuda):
    assert cuda.compute() == 1
