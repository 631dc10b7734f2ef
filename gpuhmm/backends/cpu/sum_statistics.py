"""Add up the statistics of a long chain's segments."""

from gpuhmm.backends.cpu.pointers import Pointer, State


def sum_statistics(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[item]
    if chain.idle or chain.segments == 1:
        return
    statistics, size = state.statistics + chain.states * state.statistic_count, chain.k_plus * state.statistic_count
    for index in range(size):
        statistics[index] = 0
    for segment in range(chain.segments):
        for index in range(size):
            statistics[index] += state.sums[chain.sums + segment * size + index]
