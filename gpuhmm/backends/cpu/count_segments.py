"""Add a segment's transitions to its long chain's counts. Integer atomics give the same sums in any order."""

from gpuhmm.backends.cpu.pointers import Pointer, State, as_integers, atomic_add
from gpuhmm.backends.cpu.tally import clear, count_runs


def count_segments(state: State, item: int, scratch: Pointer) -> None:
    segment = state.segments[item]
    chain, counts = state.chains[segment.chain], as_integers(scratch)
    if chain.idle or chain.segments == 1:
        return
    clear(state, chain, counts, chain.k)
    count_runs(state.paths + chain.path, segment.start, segment.stop, counts, 0 if state.mixture else chain.k)
    for row in range(1 if state.mixture else chain.k + 1):
        for k in range(chain.k):
            if counts[row * chain.k + k]:
                atomic_add(state.counts + (chain.cells + row * chain.room + k), counts[row * chain.k + k])
