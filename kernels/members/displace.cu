// Writes a lane's rows under its member's present effects.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.members.lanes displace

extern "C" __global__ void __launch_bounds__(THREADS) displace_rows(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[args.lanes[args.order[team.item]].chain];
    if (chain.members && !chain.idle) displace(args, chain, args.order[team.item], team.rank, TEAM);
}
