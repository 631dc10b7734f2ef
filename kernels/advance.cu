// Ends a chain's sweep.
#include "state.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) advance(const State state, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = state.chains[team.item];
    if (!chain.idle && ++chain.sweep == chain.until) chain.idle = FINISHED;
}
