// Accepts or refuses the shape of visits that was proposed for a chain.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.phases.durations judge

extern "C" __global__ void __launch_bounds__(THREADS) judge_shapes(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item < items && !args.chains[team.item].idle) judge(args, args.chains[team.item]);
}
