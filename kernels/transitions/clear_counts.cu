// Clears a long chain's counts, for its segments to add to.
#include "transitions/counting.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) clear_counts(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[team.item];
    if (!chain.idle && chain.segments > 1) Counter{args, chain, team}.clear();
}
