"""Where a draw is due, write a chain's scalars to the trace, and now and then its parameters to `kept`."""

from gpuhmm.backends.cpu.compiler import inlined
from gpuhmm.backends.cpu.pointers import Pointer, Record, State, atomic_add


def record(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[item]
    if chain.idle or chain.sweep != chain.next_draw:
        return
    index = chain.recorded * state.chain_count + item
    draw = state.trace[index]
    draw.log_likelihood = 0.0
    for lane in range(chain.first_lane, chain.first_lane + chain.lanes):
        draw.log_likelihood += state.lanes[lane].log_likelihood
    draw.alpha, draw.stickiness, draw.gamma = chain.alpha, chain.stickiness, chain.gamma
    draw.k, draw.k_plus = chain.k, chain.k_plus
    state.places[index] = -1
    if chain.sweep == chain.next_keep:
        state.places[index] = _keep(state, chain)
        chain.next_keep += chain.keep_every
    chain.recorded, chain.next_draw = chain.recorded + 1, chain.next_draw + chain.draw_every


@inlined
def _keep(state: State, chain: Record) -> int:
    """Copy the parameters, unpadded, and return their place. `engine/kept.py` gives the layout."""
    size, count, rows = chain.k, state.parameter_count, 1 if state.mixture else chain.k + 1
    place = atomic_add(state.kept_length, size * (count + 1 + rows))
    kept = state.kept + place
    for index in range(size * count):
        kept[index] = state.parameters[chain.states * count + index]
    for k in range(size):
        kept[size * count + k] = state.margins[chain.states + k].occupancy
        for row in range(rows):
            kept[size * (count + 1 + row) + k] = state.rows[chain.cells + row * chain.room + k]
    return place
