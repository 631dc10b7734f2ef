"""Add up the statistics of a long chain's segments."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.device.intrinsics import Pointer


def sum_statistics(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    if chain.segments == 1:
        return
    statistics, size = args.statistics + chain.states * args.statistic_count, chain.k_plus * args.statistic_count
    for index in range(size):
        statistics[index] = 0
    for segment in range(chain.segments):
        for index in range(size):
            statistics[index] += args.sums[chain.sums + segment * size + index]
