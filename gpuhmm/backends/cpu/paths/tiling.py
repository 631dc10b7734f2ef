"""Group the lanes into tiles by their chains' present K, before each drawing of paths.

`offsets` holds the number of tiles, then where each starts and the last ends, and then the lanes tile by tile.
"""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.paths.tile import TILE_STATES, kept_transitions
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined
from gpuhmm.device.intrinsics.pointers import as_integers

KINDS = TILE_STATES // 4 + 1  # of lane: for each capacity of a tile, and those with too many states for one
LEAST_FILL = 3  # lanes' worth of steps; a tile with fewer is slower than its lanes one at a time


def offset_count(lanes: int) -> int:
    return 2 * (lanes + 1)


@inlined
def _tiled_lanes(args: Arguments) -> Pointer:
    return args.offsets + (args.lane_count + 2)


@inlined
def members_of(args: Arguments, tile: int) -> tuple[Pointer, int]:
    return _tiled_lanes(args) + args.offsets[tile + 1], args.offsets[tile + 2] - args.offsets[tile + 1]


def cut_tiles(args: Arguments, item: int, scratch: Pointer) -> None:
    ends, lanes = as_integers(scratch), _tiled_lanes(args)
    _sort_by_kind(args, ends, lanes)
    start = tiles = 0
    for kind in range(KINDS):
        most_steps = (
            args.tile_vectors // (4 * kind + 4 + kept_transitions(args.slope_count, args.logit_count))
            if kind < KINDS - 1
            else 0
        )
        while start < ends[kind]:
            stop, longest, total = min(start + WIDTH, ends[kind]), 0, 0
            for place in range(start, stop):
                length = args.lanes[lanes[place]].length
                longest, total = max(longest, length), total + length
            args.offsets[tiles + 1] = start
            tiles, start = tiles + 1, stop if longest <= most_steps and total >= LEAST_FILL * longest else start + 1
    args.offsets[0], args.offsets[tiles + 1] = tiles, start


@inlined
def _sort_by_kind(args: Arguments, ends: Pointer, lanes: Pointer) -> None:
    """A counting sort, which keeps the lanes of a kind from long to short, and leaves out those with nothing to do."""
    for kind in range(KINDS + 2):
        ends[kind] = 0
    for place in range(args.lane_count):
        ends[_kind(args, args.lanes[args.order[place]]) + 1] += 1
    for kind in range(KINDS):
        ends[kind + 1] += ends[kind]
    for place in range(args.lane_count):
        kind = _kind(args, args.lanes[args.order[place]])
        lanes[ends[kind]] = args.order[place]
        ends[kind] += 1


@inlined
def _kind(args: Arguments, lane: Record) -> int:
    chain = args.chains[lane.chain]
    return KINDS if chain.idle or not lane.length else min((chain.k - 1) // 4, KINDS - 1)
