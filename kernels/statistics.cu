// Sums each occupied state's sufficient statistics along the path: a warp to a state, so no sum needs an atomic.
#include "family.cuh"
#include "team.cuh"

constexpr int FEW = 8;

struct Gatherer {
    const short* path;
    const float* values;
    const double *parameters, *prior;
    Stream stream;
    int span, k;

    __device__ void add(double* statistics, Share share, int position) const {
        accumulate(statistics, share, values + Index(position) * FEATURE_COUNT, parameters, prior, stream, position);
    }

    // A few statistics fit in registers, so the threads split the time points.
    __device__ void split_points(double* statistics, TeamOf<WARP> warp) const {
        double sums[STATISTIC_COUNT <= FEW ? STATISTIC_COUNT : 1] = {};
#pragma unroll 4
        for (int position = warp.rank; position < span; position += WARP)
            if (path[position] == k) add(sums, {0, 1}, position);
#pragma unroll
        for (int index = 0; index < sizeof(sums) / sizeof(double); ++index) {
            const double total = warp.sum(sums[index]);
            if (warp.rank == 0) statistics[index] = total;
        }
    }

    // Otherwise they split the statistics, and take the state's time points together.
    __device__ void split_statistics(double* statistics, TeamOf<WARP> warp) const {
        for (int index = warp.rank; index < STATISTIC_COUNT; index += WARP) statistics[index] = 0;
        warp.sync();
        for (int first = 0; first < span; first += WARP) {
            const bool member = first + warp.rank < span && path[first + warp.rank] == k;
            for (unsigned members = __ballot_sync(warp.mask(), member); members; members &= members - 1)
                add(statistics, {warp.rank, WARP}, first + __ffs(members) - 1);
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) gather_statistics(const State state, int) {
    const Team team;
    const Chain& chain = state.chains[state.running[team.item]];
    for (int k = team.rank / WARP; k < chain.k_plus; k += TEAM / WARP) {
        const Gatherer gatherer{state.paths + chain.path,
                                state.values + chain.values * FEATURE_COUNT,
                                state.parameters + (chain.states + k) * PARAMETER_COUNT,
                                state.priors + Index(chain.series) * COLUMNS * PRIOR_COUNT,
                                Stream(state, chain, Purpose::AUGMENT),
                                chain.span,
                                k};
        double* statistics = state.statistics + (chain.states + k) * STATISTIC_COUNT;
        if constexpr (STATISTIC_COUNT <= FEW) gatherer.split_points(statistics, {});
        else gatherer.split_statistics(statistics, {});
    }
}
