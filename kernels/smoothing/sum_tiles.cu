// Adds up the sums of a series' tiles, in their order. The walk of its first tile does so for its own steps.
#include "layout.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) sum_tiles(const Arguments args, int) {
    const Team team;
    const Walk walk = args.walks[team.item];
    if (!walk.tiles) return;
    for (Index index = team.rank; index < Index(walk.steps) * walk.sums; index += TEAM) {
        double total = 0;
        for (int tile = 0; tile < walk.tiles; ++tile) total += args.tile_sums[args.walks[team.item + tile].tile_sums + index];
        args.step_sums[walk.step_sums + index] = total;
    }
}
