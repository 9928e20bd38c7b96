"""Lines for the stand-in driver in fixtures/nvidia, and tests that use its devices."""

# Defines `take(mib)`, which allocates on the first visible device until the process ends.
TAKES_MEMORY = """
import ctypes, os
def take(mib):
    cuda = ctypes.CDLL("libcuda.so.1")
    handle = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0 and cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == 0
    cuda.cuCtxSetCurrent(handle)
    assert cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(mib << 20)) == 0, "out of memory"
"""


def uuid(number, prefix="GPU-"):
    return f"{prefix}{number:x}0000000-aaaa-bbbb-cccc-0123456789ab"


def gpu(number, traits="ok", used=0, name="NVIDIA H100 PCIe", total=81559, prefix="GPU-"):
    return f"{traits} {uuid(number, prefix)} {total} {used} 9.0 {name}\n"


def mig_board(slices):
    name = "NVIDIA H100 PCIe MIG 1g.10gb"
    return gpu(0, "mig") + "".join(gpu(1 + n, "slice", name=name, total=9984, prefix="MIG-") for n in range(slices))


def jetson():
    return gpu(10, "soc", name="Orin (nvgpu)", prefix="")
