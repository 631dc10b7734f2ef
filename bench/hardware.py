"""What the machine is, and the least time that it could take for a lane-step."""

import os
import platform
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import gpuhmm
from gpuhmm.backends.cpu import workspace
from gpuhmm.backends.cuda.device import find_device
from gpuhmm.backends.ops import Op
from gpuhmm.data.arrays import from_arrays
from gpuhmm.data.options import Reading
from gpuhmm.device.intrinsics import compiler

STATE_OPERATIONS = (
    11  # multiplies for a state at a step, beside the matrix: its density, the exponential and the backward pass
)


def describe(backend: str) -> dict[str, Any]:
    """The peaks are measured, for one core or the whole GPU, by a product of float32 matrices and by a large copy."""
    device = find_device() if backend == "cuda" else None
    arrays, size = (device.cupy, 8192) if device else (np, 1024)
    square, source, target = (arrays.ones(shape, np.float32) for shape in ((size, size), 1 << 27, 1 << 27))
    with threadpool_limits(1):
        product = _least_seconds(lambda: float((square @ square)[0, 0]))
    copy = _least_seconds(lambda: arrays.copyto(target, source) or float(target[0]))
    return {
        "cpu": re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1] or [platform.machine()],
        "cores": len(os.sched_getaffinity(0)),
        "gpu": device and device.name,
        "operations_per_ns": size**3 / product / 1e9,  # a multiply-add is one
        "bytes_per_ns": 2 * source.nbytes / copy / 1e9,
        "versions": {"gpuhmm": gpuhmm.__version__, "python": platform.python_version(), "numba": numba.__version__},
    }


def bounds(hardware: dict[str, Any], k: float) -> dict[str, float]:
    """Nanoseconds. The memory bound is for messages that are written and read back; a cache can beat it."""
    return {
        "arithmetic_bound": k * (k + STATE_OPERATIONS) / hardware["operations_per_ns"],
        "memory_bound": 8 * k / hardware["bytes_per_ns"],
    }


def vector_widths() -> dict[str, int]:
    """The multiply-adds of packed floats in the path sampler's x86 assembly, by kind of register."""
    dataset = from_arrays([0.0, 1.0], Reading(symbolic=False))
    family = gpuhmm.TelescopingHMM(gpuhmm.Gaussian()).encoder(dataset).specialise(dataset)
    function, state = workspace.specialise(Op.SAMPLE_PATHS, family, sliced=False)
    assembly = numba.cfunc(workspace.signature(function, state), **compiler.OPTIONS)(function)._library.get_asm_str()
    return dict(Counter(re.findall(r"vfn?madd\d+ps\s.*%([xyz]mm)\d+", assembly)))


def _least_seconds(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(6):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)
