// Draws K from its full conditional, usually after only a few of its terms. gpuhmm/backends/cpu/k.py explains how.
#include "path_prior.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) draw_k(const State state, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = state.chains[team.item];
    if (chain.idle) return;
    const PathPrior prior{state, chain, team};
    const int table = chain.k_plus * (state.k_max + 1);
    double total = -infinity(), threshold = -infinity();
    int drawn = chain.k_plus;
    for (int k = chain.k_plus; k <= state.k_max; ++k) {
        const double log_path = prior.log_first_states(k) + (state.dynamic
                                                                 ? prior.log_cells(chain.alpha / k)
                                                                 : -prior.log_totals(k * chain.alpha + chain.stickiness));
        total = log_add(total, state.k_weights[table + k] + log_path);
        if (total > threshold) drawn = k, threshold = total - log(uniform(Stream(chain, Purpose::K), k, 0));
        if (log_add(total, state.k_tails[table + k] + log_path) <= threshold) break;
    }
    if (team.rank == 0) chain.k = drawn;
}
