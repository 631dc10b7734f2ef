// Draws the occupied states' parameters, then what they share, then the empty states' from the prior.
#include "family.cuh"
#include "team.cuh"

__device__ void draw_states(const Arguments& args, const Chain& chain, Team team, int start, int stop,
                            const double* priors, const double* shared) {
    for (int k = start + team.rank; k < stop; k += TEAM) {
        const Index index = chain.states + k;
        double* statistics = args.statistics + index * STATISTIC_COUNT;
        if (k >= chain.k_plus)
            for (int entry = 0; entry < STATISTIC_COUNT; ++entry) statistics[entry] = 0;
        draw(statistics, priors, shared, args.parameters + index * PARAMETER_COUNT,
             args.coefficients + index * COEFFICIENT_COUNT, Stream(chain, Purpose::EMISSION), k);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) draw_emissions(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    const double* priors = args.priors + Index(chain.series) * PRIOR_COUNT;
    double* shared = args.shared + Index(team.item) * COLUMNS;
    draw_states(args, chain, team, 0, chain.k_plus, priors, shared);
    team.sync();
    const double* parameters = args.parameters + chain.states * PARAMETER_COUNT;
    if (team.rank == 0) draw_shared(priors, shared, parameters, PARAMETER_COUNT, chain.k_plus, Stream(chain, Purpose::SHARED));
    team.sync();
    draw_states(args, chain, team, chain.k_plus, chain.k, priors, shared);
}
