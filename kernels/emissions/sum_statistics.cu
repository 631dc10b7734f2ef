// Adds up the statistics of a long chain's segments, a warp to an entry.
#include "layout.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) sum_statistics(const Arguments args, int) {
    const Team team;
    const TeamOf<WARP> warp;
    const Chain& chain = args.chains[team.item];
    if (chain.idle || chain.segments == 1) return;
    const int size = chain.k_plus * args.statistic_count;
    for (int index = team.rank / WARP; index < size; index += TEAM / WARP) {
        double total = 0;
#pragma unroll 4
        for (int segment = warp.rank; segment < chain.segments; segment += WARP) total += args.sums[chain.sums + Index(segment) * size + index];
        total = warp.sum(total);
        if (warp.rank == 0) args.statistics[chain.states * args.statistic_count + index] = total;
    }
}
