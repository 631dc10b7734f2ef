"""The two implementations of the operations, and the choice between them."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.errors import InputError

BACKENDS = ("auto", "cpu", "cuda")
DEVICE_SHARE, HOST_SHARE = 0.8, 0.25  # of the free memory; the host also holds the data and the draws
PIECE_SHARE = 0.5  # of either, for a piece; the device needs more for a series, and the host makes copies
# Estimates, until a GPU is measured. It takes a step some 20 times slower than a core does, so it needs many lanes at
# once to beat a machine's cores. Its launches cost about as much as lanes of this depth.
LEAST_GPU_LANES, LEAST_GPU_DEPTH = 1000, 1000


class Backend(NamedTuple):
    name: str
    description: str
    open: Callable[[Specialisation, bool], Workspace]
    piece_bytes: float = 0  # that a piece needs to fill its device, as far as the host has room
    compile_ahead: Callable[[Iterable[Op]], None] = lambda ops: None  # what it can before the family is known


def gpu_loads(steps: float, depth: int) -> float:
    """How many GPUs should be quicker at passes over this many steps, of which `depth` come one after another."""
    return steps / (LEAST_GPU_LANES * max(depth, LEAST_GPU_DEPTH))


def choose(name: str, memory: int | None = None, large: bool = True) -> Backend:
    """Only "auto" takes the CPU beside a GPU, where the work isn't `large`, or falls back. Its description says why."""
    from gpuhmm.backends.cuda.compiling import begin_without_family
    from gpuhmm.backends.cuda.device import NoDeviceError, find_device
    from gpuhmm.backends.cuda.workspace import CudaWorkspace

    if name == "cpu":
        return _cpu("the CPU", memory)
    try:
        device = find_device()
    except NoDeviceError as reason:
        if name == "cuda":
            raise InputError(f"the cuda backend can't run: {reason}") from None
        return _cpu(f"the CPU, because {reason}", memory)
    if name == "auto" and not large:
        return _cpu(f"the CPU, because a job this small should be slower on the {device.name} (an estimate)", memory)
    room = memory or DEVICE_SHARE * device.free_bytes()
    return Backend(
        "cuda",
        f"CUDA ({device.name})",
        partial(CudaWorkspace, device, memory=room),
        PIECE_SHARE * min(room, _host_room()),
        partial(begin_without_family, device.cupy),
    )


def gpus(devices: str) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. `devices` is "all", or places among the visible ones such as "0,2"."""
    from gpuhmm.backends.cuda.device import NoDeviceError, find_device

    try:
        count = find_device().cupy.cuda.runtime.getDeviceCount()
    except NoDeviceError as reason:
        raise InputError(f"the cuda backend can't run: {reason}") from None
    places = list(map(str, range(count)))
    names = dict(zip(places, os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(places)).split(","), strict=False))
    chosen = places if devices == "all" else str(devices).replace(" ", "").split(",")
    if not set(chosen) <= set(names):
        raise InputError(f"devices must be all, or some of {','.join(places)}, not {devices!r}")
    return [names[place] for place in dict.fromkeys(chosen)]


def _cpu(description: str, memory: int | None) -> Backend:
    from gpuhmm.backends.cpu.workspace import CpuWorkspace

    return Backend("cpu", description, partial(CpuWorkspace, memory=memory or _host_room()))


def _host_room() -> float:
    import psutil

    return float(HOST_SHARE * psutil.virtual_memory().available)
