// Sums each occupied state's sufficient statistics along a segment of the path, a warp to a state.
#include "emissions/gathering.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) gather_statistics(const Arguments args, int) {
    const Team team;
    const Segment segment = args.segments[team.item];
    const Chain& chain = args.chains[segment.chain];
    if (chain.idle) return;
    const short* path = args.paths + chain.path;
    double* all = chain.segments == 1 ? args.statistics + chain.states * STATISTIC_COUNT
                                      : args.sums + chain.sums + Index(team.item - chain.first_segment) * chain.k_plus * STATISTIC_COUNT;
    for (int k = team.rank / WARP; k < chain.k_plus; k += TEAM / WARP) {
        const Gatherer gatherer{Slots{args, chain}.completed()};
        double* statistics = all + k * STATISTIC_COUNT;
        for (int index = gatherer.warp.rank; index < STATISTIC_COUNT; index += WARP) statistics[index] = 0;
        gatherer.warp.sync();
        gatherer.add(statistics, segment.start, segment.stop, [&](int position) { return path[position] == k ? position : PASSED_OVER; });
    }
}
