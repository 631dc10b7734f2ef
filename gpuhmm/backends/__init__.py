"""The two implementations of the operations, and the choice between them."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpuhmm.backends.layout import Specialisation
from gpuhmm.backends.ops import Workspace
from gpuhmm.errors import InputError

BACKENDS = ("auto", "cpu", "cuda")
DEVICE_SHARE, HOST_SHARE = 0.8, 0.25  # of the free memory; the host also holds the data and the draws


class Backend(NamedTuple):
    name: str
    description: str
    open: Callable[[Specialisation, bool], Workspace]


def choose(name: str, memory: int | None = None) -> Backend:
    """Only "auto" falls back to the CPU, and then its description says why."""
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
    opener = partial(CudaWorkspace, device, memory=memory or DEVICE_SHARE * device.free_bytes())
    return Backend("cuda", f"CUDA ({device.name})", opener)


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
    import psutil

    from gpuhmm.backends.cpu.workspace import CpuWorkspace

    return Backend(
        "cpu", description, partial(CpuWorkspace, memory=memory or HOST_SHARE * psutil.virtual_memory().available)
    )
