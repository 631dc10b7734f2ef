"""Copy a chain's parameters, unpadded, to its place in `kept`. `engine/kept.py` gives the layout."""

from gpuhmm.backends.cpu.pointers import Pointer, State


def keep(state: State, item: int, scratch: Pointer) -> None:
    chain, kept = state.chains[state.running[item]], state.kept + state.places[item]
    size, count = state.sizes[chain.number], state.parameter_count
    for index in range(size * count):
        kept[index] = state.parameters[chain.states * count + index]
    for k in range(size):
        kept[size * count + k] = state.margins[chain.states + k].occupancy
        for row in range(1 if state.mixture else size + 1):
            kept[size * (count + 1 + row) + k] = state.rows[chain.cells + row * chain.room + k]
