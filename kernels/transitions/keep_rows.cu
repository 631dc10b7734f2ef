// Keeps a stationary model's rows through compaction.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.transitions.stationary keep_compacted

extern "C" __global__ void __launch_bounds__(THREADS) keep_rows(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (!chain.idle) keep_compacted(args, chain);
}
