// Finds what each lane's likelihood gains under its chain's proposed shape of visits. A thread takes a lane.
#include "phases/lanes.cuh"
#pragma python gpuhmm.backends.phases.paths score_shapes

extern "C" __global__ void __launch_bounds__(THREADS) try_shapes(const __grid_constant__ Arguments args, int items) {
    const Team team;
    int numbers[1];
    if (team.item < items) score_shapes(args, team.item, numbers + 0, args.scratch + args.offsets[team.item]);
}
