// Clears a long chain's counts, for its segments to add to.
#include "counting.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) clear_counts(const State state, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = state.chains[team.item];
    if (!chain.idle && chain.segments > 1) Counter{state, chain, team}.clear();
}
