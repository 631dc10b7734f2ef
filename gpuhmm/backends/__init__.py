"""The two implementations of the operations, and the choice between them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gpuhmm.backends.layout import Specialisation
from gpuhmm.backends.ops import Workspace
from gpuhmm.errors import InputError

BACKENDS = ("auto", "cpu", "cuda")


class Backend(NamedTuple):
    name: str
    description: str
    open: Callable[[Specialisation, bool], Workspace]


def choose(name: str) -> Backend:
    """Only "auto" falls back to the CPU, and then its description says why."""
    from gpuhmm.backends.cpu.workspace import CpuWorkspace
    from gpuhmm.backends.cuda.device import NoDeviceError, find_device
    from gpuhmm.backends.cuda.workspace import CudaWorkspace

    if name == "cpu":
        return Backend("cpu", "the CPU", CpuWorkspace)
    try:
        device = find_device()
    except NoDeviceError as reason:
        if name == "cuda":
            raise InputError(f"the cuda backend can't run: {reason}") from None
        return Backend("cpu", f"the CPU, because {reason}", CpuWorkspace)
    return Backend("cuda", f"CUDA ({device.name})", partial(CudaWorkspace, device))
