// Updates the rows and the concentrations of a model whose rows can't simply be integrated out.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.transitions.rows update_switching

extern "C" __global__ void __launch_bounds__(THREADS) update_rows(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (!chain.idle) update_switching(args, chain);
}
