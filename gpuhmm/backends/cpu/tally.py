"""Count a chain's transitions, and from them its occupied states."""

from numba.cpython.unsafe.numbers import trailing_zeros

from gpuhmm.backends.cpu.compiler import inlined
from gpuhmm.backends.cpu.pointers import Pointer, State
from gpuhmm.backends.cpu.transposes import load_shorts, ramp
from gpuhmm.backends.cpu.vectors import WIDTH, bits_of

WORD = 64  # steps whose changes of state are found at once


def tally(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[state.running[item]]
    counts, path, room = state.counts + chain.cells, state.paths + chain.path, chain.room
    rows = 1 if state.mixture else chain.k + 1
    for row in range(rows):
        for k in range(chain.k):
            counts[row * room + k] = 0
    _count_runs(path, chain.span, counts, 0 if state.mixture else room)
    chain.k_plus = 0
    for k in range(chain.k):
        margin = state.margins[chain.states + k]
        margin.occupancy = 0
        for row in range(rows):
            margin.occupancy += counts[row * room + k]
        margin.label = chain.k_plus if margin.occupancy else -1
        chain.k_plus += margin.occupancy > 0


@inlined
def _count_runs(path: Pointer, span: int, counts: Pointer, stride: int) -> None:
    """A run at a time, since a count that each step adds to would wait on its own last sum.

    Padding is −1, so a sequence's first state lands in the start row, and the last step is in no run.
    """
    previous, start = -1, 0
    for first in range(0, span - 1, WORD):
        ends = 0
        for step in range(first, min(first + WORD, span - 1), WIDTH):
            here, following = load_shorts(path + step), load_shorts(path + step + 1)
            ends |= bits_of(((here < following) | (here > following)) & (ramp() < span - 1 - step)) << (step - first)
        while ends:
            end = first + trailing_zeros(ends)
            current = path[end]
            if current >= 0:
                counts[(previous + 1) * stride + current] += 1
                counts[(current + 1) * stride + current] += end - start
            previous, start, ends = current, end + 1, ends & (ends - 1)
