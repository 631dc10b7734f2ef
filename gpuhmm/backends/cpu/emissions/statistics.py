"""Sum each occupied state's sufficient statistics along a segment of the path."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions import family
from gpuhmm.backends.cpu.emissions.moments import sum_moments
from gpuhmm.backends.cpu.emissions.slots import completed_values
from gpuhmm.device.intrinsics import Pointer, inlined
from gpuhmm.device.intrinsics.pointers import as_doubles

COPIES = 4  # of a few statistics, taken in turn, so that a run of one state doesn't wait on its own last sum
FEW = 8


def gather_statistics(args: Arguments, item: int, scratch: Pointer) -> None:
    segment = args.segments[item]
    chain = args.chains[segment.chain]
    if chain.idle:
        return
    statistics = args.statistics + chain.states * args.statistic_count
    if chain.segments > 1:
        statistics = args.sums + (chain.sums + (item - chain.first_segment) * chain.k_plus * args.statistic_count)
    if args.moments:
        sum_moments(args, chain, segment, statistics, scratch)
    else:
        _accumulate(args, chain, segment, statistics, scratch)


@inlined
def _accumulate(args: Arguments, chain: Record, segment: Record, statistics: Pointer, scratch: Pointer) -> None:
    count = args.statistic_count
    size = chain.k_plus * count
    sums, copies = (as_doubles(scratch), COPIES) if count <= FEW else (statistics, 1)
    for index in range(copies * size):
        sums[index] = 0
    path, values = args.paths + chain.path, completed_values(args, chain)
    for first in range(segment.start, segment.stop, COPIES):
        for copy in range(COPIES):
            position, k = first + copy, path[first + copy]
            if k >= 0:
                into, observation = sums + (copy % copies * size + k * count), values + position * args.feature_count
                family.accumulate(args, into, observation, 0, 1)
    if copies > 1:
        for index in range(size):
            statistics[index] = (sums[index] + sums[size + index]) + (sums[2 * size + index] + sums[3 * size + index])
