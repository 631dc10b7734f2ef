// Gives a lane its earlier path back, if its member's proposal was refused.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.members.lanes restore

extern "C" __global__ void __launch_bounds__(THREADS) restore_paths(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[args.lanes[args.order[team.item]].chain];
    if (chain.members && !chain.idle) restore(args, chain, args.order[team.item], team.rank, TEAM);
}
