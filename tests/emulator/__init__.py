"""A stand-in for the part of CuPy that gpuhmm uses, which runs the real kernels on the CPU."""

import ctypes
import hashlib
import os
import subprocess
import threading
import weakref
from collections import Counter
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from gpuhmm.compiling import cache_folder

__version__ = "emulated"
FOLDER = Path(__file__).parent
FLAGS = ["-std=c++17", "-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"]
FLAGS += ["-U_FORTIFY_SOURCE", "-fcf-protection=none"]  # both would object to jumps between stacks
if os.environ.get("GPUHMM_TEST_SANITIZE"):
    FLAGS += ["-O0", "-g1", "-fsanitize=address,alignment,bounds", "-fno-sanitize-recover=all"]
# watch.h has these sanitizers' hooks, so their own libraries are left out.
WATCHED = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-fsanitize-coverage=trace-pc"]
WATCHED += ["-nodefaultlibs"]

watching = None  # or "races", to refuse them, or "depth", to count it alone
counts = Counter()  # of "launches", "downloads" and, while watching, "depth"
_last_stream = None
_allocations = weakref.WeakValueDictionary()


class LaunchError(RuntimeError):
    pass


class ndarray:
    """Like CuPy's, it refuses to mix with host arrays."""

    def __init__(self, memory):
        self._memory = memory
        self.size = memory.size
        self.data = SimpleNamespace(ptr=memory.ctypes.data)

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, index):
        return ndarray(self._memory[index])

    def __setitem__(self, index, other):
        if not isinstance(other, ndarray):
            raise TypeError("a host array can't be assigned to a device array")
        self._memory[index] = other._memory

    def copy(self):
        return ndarray(self._memory.copy())

    def set(self, host, stream=None):
        if (host.shape, host.dtype) != (self._memory.shape, self._memory.dtype):
            raise ValueError("the host array's shape or type differs")
        self._memory[...] = host

    def get(self, stream=None):
        if stream:
            stream.synchronize()
        counts["downloads"] += 1
        return self._memory.copy()


def empty(size, dtype):
    """All bits are set, which reads as NaN or −1."""
    array = ndarray(np.full(size * np.dtype(dtype).itemsize, 0xFF, np.uint8).view(dtype))
    _allocations[array.data.ptr] = array
    return array


class _Argument(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p), ("kind", ctypes.c_int), ("size", ctypes.c_int)]


def _by_value(argument):
    if isinstance(argument, ndarray):
        return np.array(argument.data.ptr, np.uint64), "P"
    value = np.asarray(argument)
    if value.size != 1:
        raise LaunchError("a host array was passed to a kernel")
    struct = value if value.base is None else value.base  # a struct may be passed as a view of its bytes
    for field in struct.dtype.names or ():
        if struct.dtype[field] == np.uint64 and struct[field].item() and struct[field].item() not in _allocations:
            raise LaunchError(f"{field} doesn't point to device memory")
    return value, value.dtype.kind


class RawModule:
    def __init__(self, *, code, options=()):
        self._code = code

    def get_function(self, name):
        code = f"{self._code}\nEXPORT_KERNEL({name})\n"
        _launcher(code, bool(watching))

        def kernel(grid, block, arguments, stream=None):
            global _last_stream
            values = [_by_value(argument) for argument in arguments]
            packed = [_Argument(value.ctypes.data, ord(kind), value.itemsize) for value, kind in values]
            launch, runtime = _launcher(code, bool(watching)), _runtime()
            runtime.begin_launch(
                watching == "races", bool(stream and _last_stream) and not stream.follows(_last_stream)
            )
            _last_stream = stream
            if stream:
                stream.add_launch()
            if error := launch(*grid, *block, (_Argument * len(packed))(*packed), len(packed)):
                raise LaunchError(f"{name}: {error.decode()}")
            counts.update(launches=1, depth=runtime.depth_of_launch())

        return kernel


@cache
def _launcher(code, watched):
    launch = ctypes.CDLL(build(code, *WATCHED * watched)).launch
    launch.restype = ctypes.c_char_p
    return launch


@cache
def _runtime():
    runtime = ctypes.CDLL(_compile('#include "runtime.cpp"', "-O2"))
    runtime.depth_of_launch.restype = ctypes.c_ulonglong
    return runtime


def build(code, *flags):
    return _compile(
        f'#include "cuda.h"\n{code}', "-fvisibility=hidden", *flags, "-x", "none", _runtime()._name, "-lm", "-lc"
    )


def _compile(code, *arguments):
    sources = [path.read_text() for path in sorted(FOLDER.glob("*.[ch]*"))]
    digest = hashlib.sha256(f"{FLAGS}{arguments}{sources}{code}".encode()).hexdigest()[:20]
    library = cache_folder().parent / "emulator" / f"{digest}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{threading.get_native_id()}")
        command = ["g++", *FLAGS, "-I", FOLDER, "-x", "c++", "-", *arguments, "-o", partial]
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        done = subprocess.run(command, input=code, text=True, capture_output=True, env=environment)
        assert done.returncode == 0, done.stderr
        partial.replace(library)
    return str(library)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)


class _Stream:
    """Launches run as they come. A stream knows those that a GPU would have finished before its next."""

    def __init__(self, non_blocking=False):
        self.known = {}  # each stream's latest launch
        self.launches = 0

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        pass

    def record(self):
        return dict(self.known)

    def wait_event(self, event):
        self.known |= {stream: max(launch, self.known.get(stream, 0)) for stream, launch in event.items()}

    def synchronize(self):
        """Whatever the host does next comes after this stream's work."""
        global _last_stream
        if _last_stream and self.follows(_last_stream):
            _last_stream = None

    def follows(self, other):
        return self.known.get(other, 0) == other.launches

    def add_launch(self):
        self.known[self] = self.launches = self.launches + 1


cuda = SimpleNamespace(
    Stream=_Stream,
    runtime=SimpleNamespace(
        driverGetVersion=lambda: 13000,
        runtimeGetVersion=lambda: 13000,
        getDeviceCount=lambda: 2,
        getDevice=lambda: 0,
        getDeviceProperties=lambda device: {"name": b"emulator"},
        memGetInfo=lambda: (1 << 32, 1 << 33),
        setDevice=lambda device: None,
    ),
)
