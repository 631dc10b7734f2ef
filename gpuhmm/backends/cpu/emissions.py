"""Draw the occupied states' parameters, then what they share, then the empty states' from the prior."""

import math

from gpuhmm.backends.cpu import family
from gpuhmm.backends.cpu.compiler import jitted
from gpuhmm.backends.cpu.pointers import Pointer, Record, State
from gpuhmm.backends.cpu.random import EMISSION, SHARED, log_gamma, stream_of

# Every family's prior for a column starts with these. The shared value is fixed where its own shape is 0.
SHAPE, SHARED_SHAPE, SHARED_RATE, FIRST_OWN = range(4)


def draw_emissions(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[item]
    if chain.idle:
        return
    priors = state.priors + chain.series * state.columns * state.prior_count
    shared = state.shared + item * state.columns
    _draw_states(state, chain, 0, chain.k_plus + 0, priors, shared)
    for column in range(state.columns):
        prior = priors + column * state.prior_count
        if prior[SHARED_SHAPE] > 0:
            rate = prior[SHARED_RATE]
            for k in range(chain.k_plus):
                rate += family.shared_term(state, state.parameters + (chain.states + k) * state.parameter_count, column)
            shape = prior[SHARED_SHAPE] + chain.k_plus * prior[SHAPE]
            shared[column] = math.exp(log_gamma(shape, stream_of(state, chain, SHARED), column, 0)) / rate
    for index in range(chain.k_plus * state.statistic_count, chain.k * state.statistic_count):
        state.statistics[chain.states * state.statistic_count + index] = 0
    _draw_states(state, chain, chain.k_plus + 0, chain.k + 0, priors, shared)


@jitted
def _draw_states(state: State, chain: Record, start: int, stop: int, priors: Pointer, shared: Pointer) -> None:
    for k in range(start, stop):
        index = chain.states + k
        statistics = state.statistics + index * state.statistic_count
        parameters = state.parameters + index * state.parameter_count
        coefficients = state.coefficients + index * state.coefficient_count
        family.draw(state, statistics, priors, shared, parameters, coefficients, stream_of(state, chain, EMISSION), k)
