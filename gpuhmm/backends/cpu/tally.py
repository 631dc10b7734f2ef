"""Count a chain's transitions, and from them its occupied states."""

from gpuhmm.backends.cpu.pointers import Pointer, State
from gpuhmm.backends.layout import PADDING


def tally(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[state.running[item]]
    counts, path, room = state.counts + chain.cells, state.paths + chain.path, chain.room
    rows = 1 if state.mixture else chain.k + 1
    for row in range(rows):
        for k in range(chain.k):
            counts[row * room + k] = 0
    previous, stride = PADDING, 0 if state.mixture else room
    for position in range(chain.span):  # padding is −1, so a sequence's first state lands in the start row
        current = path[position]
        if current >= 0:
            counts[(previous + 1) * stride + current] += 1
        previous = current
    chain.k_plus = 0
    for k in range(chain.k):
        margin = state.margins[chain.states + k]
        margin.occupancy = 0
        for row in range(rows):
            margin.occupancy += counts[row * room + k]
        margin.label = chain.k_plus if margin.occupancy else -1
        chain.k_plus += margin.occupancy > 0
