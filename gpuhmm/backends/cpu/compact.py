"""Move the occupied states to the front, in order, with all that belongs to them."""

from gpuhmm.backends.cpu.compiler import inlined
from gpuhmm.backends.cpu.pointers import Pointer, Record, State


def compact(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[item]
    if chain.idle:
        return
    margins, counts = state.margins + chain.states, state.counts + chain.cells
    if has_gaps(state, chain):
        _relabel(state, chain, margins, counts)
        if chain.segments == 1:  # a longer chain's segments have been relabelled
            relabel_path(state, chain, 0, chain.span)
    for row in range(chain.k_plus + 1):
        margins[row].departures = 0
        for k in range(0 if state.mixture and row else chain.k_plus):
            margins[row].departures += counts[row * chain.room + k]


@inlined
def _relabel(state: State, chain: Record, margins: Pointer, counts: Pointer) -> None:
    """Labels only fall, so working upwards never overwrites what is still to move."""
    for row in range(1 if state.mixture else chain.k + 1):
        if row == 0 or margins[row - 1].label >= 0:
            target = margins[row - 1].label + 1 if row else 0
            for k in range(chain.k):
                if margins[k].label >= 0:
                    counts[target * chain.room + margins[k].label] = counts[row * chain.room + k]
    size = state.parameter_count
    parameters = state.parameters + chain.states * size
    for k in range(chain.k):
        label = margins[k].label
        if label >= 0:
            margins[label].log_weight = margins[k].log_weight
            for index in range(size):
                parameters[label * size + index] = parameters[k * size + index]


@inlined
def has_gaps(state: State, chain: Record) -> bool:
    return state.margins[chain.states + chain.k_plus - 1].label != chain.k_plus - 1


@inlined
def relabel_path(state: State, chain: Record, start: int, stop: int) -> None:
    path, margins = state.paths + chain.path, state.margins + chain.states
    for position in range(start, stop):
        if path[position] >= 0:
            path[position] = margins[path[position]].label
