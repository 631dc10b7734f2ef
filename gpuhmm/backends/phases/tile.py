"""The lanes that go through their phases together: up to 16 on the CPU, and one for each thread of a GPU."""

from typing import NamedTuple

from gpuhmm.backends.cpu.paths.densities import BATCH
from gpuhmm.backends.cpu.paths.tile import WINDOW as BLOCK  # steps whose observations and states move at a time
from gpuhmm.device.intrinsics import Pointer, Vector, inlined


class Lanes(NamedTuple):
    numbers: Pointer
    size: int
    steps: int  # of the longest
    lengths: Vector


@inlined
def density_vectors(feature_count: int, coefficient_count: int, phase_count: int) -> int:
    """Of scratch: a block of observations, a batch of densities, and room to work out one lane's."""
    return BLOCK * feature_count + BATCH * (phase_count + 1) + coefficient_count
