// Draws K from its full conditional, usually after only a few of its terms. gpuhmm/backends/cpu/transitions/k.py explains how.
#include "transitions/path_prior.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) draw_k(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    const PathPrior prior{args, chain, team};
    const int table = chain.k_plus * (args.k_max + 1);
    double total = -infinity(), threshold = -infinity();
    int drawn = chain.k_plus;
    for (int k = chain.k_plus; k <= args.k_max; ++k) {
        const double log_path = prior.log_first_states(k) + prior.log_named(k) + (args.dynamic
                                                                 ? prior.log_cells(chain.alpha / k)
                                                                 : -prior.log_totals(k * chain.alpha + chain.stickiness));
        total = log_add(total, args.k_weights[table + k] + log_path);
        if (total > threshold) drawn = k, threshold = total - log(uniform(Stream(chain, Purpose::K), k, 0));
        if (log_add(total, args.k_tails[table + k] + log_path) <= threshold) break;
    }
    if (team.rank == 0) chain.k = drawn;
}
