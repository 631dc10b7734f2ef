// Step 1, up to 32 states: draw the paths of the lanes order[start:stop], a warp to a thread block.
//
// Filter and backward pass share a launch. A full card's messages far exceed its L2 cache, so most go through its memory.
#include "paths/filter.cuh"
#include "paths/backward.cuh"

extern "C" __global__ void __launch_bounds__(WARP, 1) sample_paths(const Arguments args, int start, int stop) {
    __shared__ SharedMatrix matrix;
    const Group group(args, start, stop);
    if (!group.blocks) return;
    const Scaling scaling = filter(args, group, matrix);
    const Ending ending = sample_back(args, group, matrix);
    if (group.length && group.rank == 0) scaling.finish(group.lane, ending.last_total, ending.phantom);
}
