"""Do a segment's part of the task that its chain's attempt to split or merge has set."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.moves.deal import deal_segment, distance_from_anchor
from gpuhmm.backends.cpu.moves.sides import is_split
from gpuhmm.backends.layout import DEAL, EXPAND, FIND, NOTHING
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.pointers import Pointer, call


def move_segments(args: Arguments, item: int, scratch: Pointer) -> None:
    number = args.segments[item].chain
    chain, move = args.chains[number], args.moves[number]
    if has_task(chain, move, item - chain.first_segment):
        do_task(args, chain, move, item - chain.first_segment, scratch)


@inlined
def has_task(chain: Record, move: Record, index: int) -> bool:
    """The segments that are dealt together lie halfway between those dealt before, so no two are neighbours."""
    if move.task != DEAL:
        return move.task != NOTHING
    distance = distance_from_anchor(chain, move, index)
    return distance & -distance == move.stride


@jitted
def do_task(args: Arguments, chain: Record, move: Record, index: int, scratch: Pointer) -> None:
    segment = args.segments[chain.first_segment + index]
    path, steps = args.paths + (chain.path + segment.start), segment.stop - segment.start
    if move.task == DEAL:
        deal_segment(args, chain, move, index, scratch)
    elif move.task == EXPAND:
        for side in range(2):
            label = move.second if side else move.first
            call(args.expand_state, (args, chain.first_segment + index, label, chain.k_plus + 1 + side, scratch))
    elif move.task == FIND:
        label, members = move.first if is_split(chain, move) else move.second, 0
        for step in range(steps):
            members += path[step] == label
        segment.members = members
    else:
        whole, gone, last = min(move.first, move.second), max(move.first, move.second), move.last
        for step in range(steps):
            path[step] = whole if path[step] == gone else gone if path[step] == last else path[step]
