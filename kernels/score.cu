// A lane's log-likelihood given its path, where a draw is due.
#include "family.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) score_paths(const State state, int items) {
    const Team team;
    if (team.item >= items) return;
    Lane& lane = state.lanes[state.order[team.item]];
    const Chain& chain = state.chains[lane.chain];
    if (chain.idle || chain.sweep != chain.next_draw) return;
    double total = 0;
#pragma unroll 4
    for (int position = lane.start + team.rank; position < lane.start + lane.length; position += TEAM) {
        const Index k = chain.states + state.paths[chain.path + position];
        total += log_density(state.coefficients + k * COEFFICIENT_COUNT, state.values + (chain.values + position) * FEATURE_COUNT);
    }
    total = team.sum(total);
    if (team.rank == 0) lane.log_likelihood = LN2 * total;
}
