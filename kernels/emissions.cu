// Draws the occupied states' parameters, then what they share, then the empty states' from the prior.
#include "family.cuh"
#include "team.cuh"

__device__ void draw_states(const State& state, const Chain& chain, Team team, int start, int stop,
                            const double* priors, const double* shared) {
    for (int k = start + team.rank; k < stop; k += TEAM) {
        const Index index = chain.states + k;
        double* statistics = state.statistics + index * STATISTIC_COUNT;
        if (k >= chain.k_plus)
            for (int entry = 0; entry < STATISTIC_COUNT; ++entry) statistics[entry] = 0;
        draw(statistics, priors, shared, state.parameters + index * PARAMETER_COUNT,
             state.coefficients + index * COEFFICIENT_COUNT, Stream(chain, Purpose::EMISSION), k);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) draw_emissions(const State state, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = state.chains[team.item];
    if (chain.idle) return;
    const double* priors = state.priors + Index(chain.series) * COLUMNS * PRIOR_COUNT;
    double* shared = state.shared + Index(team.item) * COLUMNS;
    draw_states(state, chain, team, 0, chain.k_plus, priors, shared);
    team.sync();
    for (int column = team.rank; column < COLUMNS; column += TEAM) {
        const double* prior = priors + column * PRIOR_COUNT;
        if (prior[SHARED_SHAPE] == 0) continue;
        double rate = prior[SHARED_RATE];
        for (int k = 0; k < chain.k_plus; ++k)
            rate += shared_term(state.parameters + (chain.states + k) * PARAMETER_COUNT, column);
        const double shape = prior[SHARED_SHAPE] + chain.k_plus * prior[SHAPE];
        shared[column] = exp(log_gamma(shape, Stream(chain, Purpose::SHARED), column, 0)) / rate;
    }
    team.sync();
    draw_states(state, chain, team, chain.k_plus, chain.k, priors, shared);
}
