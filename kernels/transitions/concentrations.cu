// Updates α and κ against p(s | K, α, κ).
#include "transitions/path_prior.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) update_concentrations(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain &stored = args.chains[team.item], chain = stored;
    if (chain.idle) return;
    const PathPrior prior{args, chain, team};
    const auto log_likelihood = [&](double alpha) {
        const double weight = args.dynamic ? alpha / chain.k : alpha;
        return prior.log_cells(weight) - prior.log_totals(chain.k * weight + chain.stickiness);
    };
    const int evidence = prior.used_cells() - prior.rows();  // a row's first cell comes free
    chain.alpha = metropolis(args, chain, log_likelihood, chain.alpha, args.alpha_prior, evidence, Purpose::ALPHA);
    chain.stickiness = prior.update_stickiness();
    team.sync();
    if (team.rank == 0) stored.alpha = chain.alpha, stored.stickiness = chain.stickiness;
}
