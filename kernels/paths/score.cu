// A lane's log-likelihood given its path, where a draw is due.
#include "family.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) score_paths(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Lane& lane = args.lanes[args.order[team.item]];
    const Chain& chain = args.chains[lane.chain];
    if (chain.idle || chain.sweep != chain.next_draw) return;
    double total = 0;
#pragma unroll 4
    for (int position = lane.start + team.rank; position < lane.start + lane.length; position += TEAM) {
        const Index k = chain.states + args.paths[chain.path + position];
        total += log_density(args.coefficients + k * COEFFICIENT_COUNT, args.values + (chain.values + position) * FEATURE_COUNT);
    }
    total = team.sum(total);
    if (team.rank == 0) lane.log_likelihood = LN2 * total;
}
