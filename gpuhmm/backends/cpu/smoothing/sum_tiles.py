"""Add up the sums of a series' tiles, in their order. The walk of its first tile does so for its own steps."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.device.intrinsics import Pointer


def sum_tiles(args: Arguments, item: int, scratch: Pointer) -> None:
    walk = args.walks[item]
    totals = args.step_sums + walk.step_sums
    count = walk.steps * walk.sums
    for index in range(count if walk.tiles else 0):
        totals[index] = 0
    for tile in range(walk.tiles):
        sums = args.tile_sums + args.walks[item + tile].tile_sums
        for index in range(count):
            totals[index] += sums[index]
