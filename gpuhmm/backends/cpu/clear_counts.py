"""Clear a long chain's counts, for its segments to add to."""

from gpuhmm.backends.cpu.pointers import Pointer, State
from gpuhmm.backends.cpu.tally import clear


def clear_counts(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[item]
    if not chain.idle and chain.segments > 1:
        clear(state, chain, state.counts + chain.cells, chain.room)
