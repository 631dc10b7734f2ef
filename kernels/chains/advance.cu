// Ends a chain's sweep.
#include "layout.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) advance(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    chain.turn = 0;
    if (++chain.sweep == chain.until) chain.idle = FINISHED;
}
