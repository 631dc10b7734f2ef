"""Step 1: draw every lane's path."""

from gpuhmm.backends.cpu.pointers import Pointer, State
from gpuhmm.backends.cpu.single import sample_single
from gpuhmm.backends.cpu.tile import sample_tile
from gpuhmm.backends.cpu.tiling import members_of


def sample_paths(state: State, item: int, scratch: Pointer) -> None:
    members, size = members_of(state, item)
    if size == 1:
        sample_single(state, state.lanes[members[0]], scratch)
    else:
        sample_tile(state, members, size, scratch)


def sample_single_paths(state: State, item: int, scratch: Pointer) -> None:
    """For the families whose density takes one lane at a time."""
    sample_single(state, state.lanes[members_of(state, item)[0][0]], scratch)
