"""A lane's log-likelihood given its path, where a draw is due."""

from gpuhmm.backends.cpu import family
from gpuhmm.backends.cpu.elementary import LN2
from gpuhmm.backends.cpu.pointers import Pointer, State, as_vectors
from gpuhmm.backends.cpu.vectors import WIDTH


def score_paths(state: State, item: int, scratch: Pointer) -> None:
    lane = state.lanes[state.order[item]]
    chain = state.chains[lane.chain]
    if chain.idle or chain.sweep != chain.next_draw:
        return
    densities, total = family.pack_states(state, chain, scratch), 0.0
    path, values = state.paths + chain.path, state.values + chain.values * state.feature_count
    for position in range(lane.start, lane.start + lane.length):
        k = path[position]
        coefficients = as_vectors(scratch) + k // WIDTH * state.coefficient_count
        as_vectors(densities)[0] = family.log_density(state, coefficients, values + position * state.feature_count)
        total += densities[k % WIDTH]
    lane.log_likelihood = LN2 * total
