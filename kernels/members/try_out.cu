// Saves a lane's path, and writes its rows under the effects that were proposed.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.members.lanes try_out

extern "C" __global__ void __launch_bounds__(THREADS) try_effects(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[args.lanes[args.order[team.item]].chain];
    if (chain.members && !chain.idle) try_out(args, chain, args.order[team.item], team.rank, TEAM);
}
