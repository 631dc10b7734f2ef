"""Find a usable GPU, or say what is really wrong."""

from importlib import import_module
from typing import Any, NamedTuple

from gpuhmm.backends.cuda.source import OPTIONS

INSTALL = "install gpuhmm with the extra cuda13 (driver 580 or later) or cuda12"


class NoDeviceError(Exception):
    pass


class Device(NamedTuple):
    cupy: Any
    name: str

    def free_bytes(self) -> int:
        self.cupy.get_default_memory_pool().free_all_blocks()
        return int(self.cupy.cuda.runtime.memGetInfo()[0])


def find_device() -> Device:
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        problem = "is not installed" if error.name == "cupy" else f"fails to import ({_first_line(error)})"
        raise NoDeviceError(f"CuPy {problem}; for a GPU, {INSTALL}") from None
    except Exception as error:  # such as where it can't make its cache folder
        raise NoDeviceError(f"CuPy fails to import ({_first_line(error)})") from None
    runtime = cupy.cuda.runtime
    # With no driver at all, CUDA's own message calls it "insufficient".
    if (driver := runtime.driverGetVersion()) == 0:
        raise NoDeviceError("no NVIDIA driver was found")
    if driver // 1000 < (needed := runtime.runtimeGetVersion() // 1000):
        raise NoDeviceError(f"the driver supports CUDA {driver // 1000}, but CuPy is built for {needed}; {INSTALL}")
    try:
        name = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
    except RuntimeError as error:
        raise NoDeviceError(f"no GPU can be used ({_first_line(error)})") from None
    try:
        cupy.RawModule(code='extern "C" __global__ void probe() {}', options=OPTIONS).get_function("probe")
    except Exception as error:  # CuPy raises a different type for each missing or mismatched part of the toolkit
        raise NoDeviceError(f"kernels can't be compiled for the {name} ({_first_line(error)}); {INSTALL}") from None
    return Device(cupy, name)


def _first_line(error: Exception) -> str:
    return next((line for line in str(error).splitlines() if any(map(str.isalpha, line))), type(error).__name__).strip()
