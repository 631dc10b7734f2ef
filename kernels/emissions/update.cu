// Takes a turn of the Metropolis update of the parameters that aren't conjugate.
#include "emissions/slots.cuh"
#pragma python gpuhmm.backends.metropolis.parts update_parts
#pragma python gpuhmm.backends.switching.numbers number_place

extern "C" __global__ void __launch_bounds__(THREADS) update_parameters(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    const Slots slots{args, chain};
    for (int k = 0; k < chain.k_plus; ++k) slots.sum_expansion(k);
    if (team.rank) return;
    const Stream stream(chain, Purpose::METROPOLIS);
    update_parts(args.parts, args.part_count, slots.priors(), slots.shared(), slots.parameters(0), slots.expansion(0), chain.k_plus,
                 chain.sweep, chain.turn++, stream, PARAMETER_COUNT, EXPANSION_COUNT, number_place(args, chain, 0), args.prior_stride);
}
