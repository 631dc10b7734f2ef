// Takes a turn of the Metropolis update of the parameters that aren't conjugate.
#include "emissions/slots.cuh"
#pragma python gpuhmm.backends.metropolis.parts update_parts

extern "C" __global__ void __launch_bounds__(THREADS) update_parameters(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    const Slots slots{args, chain};
    for (int k = 0; k < chain.k_plus; ++k) slots.sum_expansion(k);
    if (team.rank) return;
    update_parts(args, chain, PartArrays(slots.priors(), slots.shared(), slots.parameters(0), slots.expansion(0), PARAMETER_COUNT, EXPANSION_COUNT, 0, 0));
}
