// Draws the paths of a model that has phases. A thread takes a lane.
#include "phases/lanes.cuh"
#pragma python gpuhmm.backends.phases.paths draw_paths

extern "C" __global__ void __launch_bounds__(THREADS) sample_phases(const __grid_constant__ Arguments args, int items) {
    const Team team;
    int numbers[1];
    if (team.item < items) draw_paths(args, team.item, numbers + 0, args.scratch + args.offsets[team.item]);
}
