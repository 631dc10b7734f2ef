// Draws the occupied states' parameters, then what they share, then the empty states' from the prior.
#include "emissions/slots.cuh"
#pragma python gpuhmm.backends.transitions.numbers state_priors state_shared

__device__ void draw_states(const Slots& slots, Team team, int start, int stop) {
    const Chain& chain = slots.chain;
    for (int k = start + team.rank; k < stop; k += TEAM) {
        if (k >= chain.k_plus)
            for (int entry = 0; entry < STATISTIC_COUNT; ++entry) slots.statistics(k)[entry] = 0;
        draw(slots.statistics(k), state_priors(slots.args, chain, k), state_shared(slots.args, chain, k), slots.parameters(k),
             slots.args.coefficients + (chain.states + k) * COEFFICIENT_COUNT, Stream(chain, Purpose::EMISSION), k, chain.k_plus);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) draw_emissions(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    const Slots slots{args, chain};
    draw_states(slots, team, 0, chain.k_plus);
    team.sync();
    if (team.rank == 0)
        draw_shared(slots.statistics(0), slots.priors(), slots.shared(), slots.parameters(0),
                    args.coefficients + chain.states * COEFFICIENT_COUNT, chain.k_plus, Stream(chain, Purpose::SHARED));
    team.sync();
    draw_states(slots, team, chain.k_plus, chain.k);
}
