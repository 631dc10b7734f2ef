"""Give a long chain's path the labels that `compact` is about to give its states."""

from gpuhmm.backends.cpu.compact import has_gaps, relabel_path
from gpuhmm.backends.cpu.pointers import Pointer, State


def relabel_segments(state: State, item: int, scratch: Pointer) -> None:
    segment = state.segments[item]
    chain = state.chains[segment.chain]
    if not chain.idle and chain.segments > 1 and has_gaps(state, chain):
        relabel_path(state, chain, segment.start, segment.stop)
