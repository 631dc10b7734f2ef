"""Sum each occupied state's sufficient statistics along a segment of the path."""

from gpuhmm.backends.cpu import family
from gpuhmm.backends.cpu.compiler import inlined
from gpuhmm.backends.cpu.moments import sum_moments
from gpuhmm.backends.cpu.pointers import Pointer, Record, State, as_doubles
from gpuhmm.backends.cpu.random import AUGMENT, stream_of

COPIES = 4  # of a few statistics, taken in turn, so that a run of one state doesn't wait on its own last sum
FEW = 8


def gather_statistics(state: State, item: int, scratch: Pointer) -> None:
    segment = state.segments[item]
    chain = state.chains[segment.chain]
    if chain.idle:
        return
    statistics = state.statistics + chain.states * state.statistic_count
    if chain.segments > 1:
        statistics = state.sums + (chain.sums + (item - chain.first_segment) * chain.k_plus * state.statistic_count)
    if state.moments:
        sum_moments(state, chain, segment, statistics, scratch)
    else:
        _accumulate(state, chain, segment, statistics, scratch)


@inlined
def _accumulate(state: State, chain: Record, segment: Record, statistics: Pointer, scratch: Pointer) -> None:
    count = state.statistic_count
    size = chain.k_plus * count
    sums, copies = (as_doubles(scratch), COPIES) if count <= FEW else (statistics, 1)
    for index in range(copies * size):
        sums[index] = 0
    path, values = state.paths + chain.path, state.values + chain.values * state.feature_count
    parameters = state.parameters + chain.states * state.parameter_count
    prior = state.priors + chain.series * state.columns * state.prior_count
    stream = stream_of(state, chain, AUGMENT)
    for first in range(segment.start, segment.stop, COPIES):
        for copy in range(COPIES):
            position, k = first + copy, path[first + copy]
            if k >= 0:
                into, observation = sums + (copy % copies * size + k * count), values + position * state.feature_count
                family.accumulate(
                    state, into, observation, parameters + k * state.parameter_count, prior, stream, position
                )
    if copies > 1:
        for index in range(size):
            statistics[index] = (sums[index] + sums[size + index]) + (sums[2 * size + index] + sums[3 * size + index])
