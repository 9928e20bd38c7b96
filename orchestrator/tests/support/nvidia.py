"""Describes devices to the stand-in driver in fixtures/nvidia, for the `set_gpus` fixture.

Each device is one line. Its traits, such as `lost` or `stranger`, are explained in fixtures/nvidia/machine.h.
"""

# Source for scratch tests and servers. `take(mib)` allocates on the first visible device until the process exits.
TAKES_MEMORY = """
import ctypes, os
def take(mib):
    cuda = ctypes.CDLL("libcuda.so.1")
    handle = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == 0
    cuda.cuCtxSetCurrent(handle)
    assert cuda.cuMemAlloc_v2(ctypes.byref(handle), ctypes.c_size_t(mib << 20)) == 0, "out of memory"
"""


def uuid(number, prefix="GPU-"):
    return f"{prefix}{number:x}0000000-aaaa-bbbb-cccc-0123456789ab"


def gpu(number, traits="ok", used=0, name="NVIDIA H100 PCIe", total=81559, prefix="GPU-"):
    """The line of one device. `number` decides its UUID, and `used` and `total` are its memory in MiB."""
    return f"{traits} {uuid(number, prefix)} {total} {used} 9.0 {name}\n"


def mig_board(slices):
    """The lines of a board in MIG mode and of its slices, which are numbered from 1."""
    lines = gpu(0, "mig")
    for number in range(1, slices + 1):
        lines += gpu(number, "slice", name="NVIDIA H100 PCIe MIG 1g.10gb", total=9984, prefix="MIG-")
    return lines


def jetson():
    return gpu(10, "soc", name="Orin (nvgpu)", prefix="")
