"""Cut each long sequence into stretches, and hold the path's states at the cuts, so that the stretches are independent.

The cuts are evenly spaced, on multiples of four steps, and all shift together at random in each sweep. The first can
fall on the sequence's start, which leaves the lane before it empty.
"""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import FREE
from gpuhmm.backends.purposes import CUTS
from gpuhmm.device.intrinsics import Pointer, inlined, words


def cut_sequences(args: Arguments, item: int, scratch: Pointer) -> None:
    lane = args.lanes[args.order[item]]
    chain = args.chains[lane.chain]
    if chain.idle or not lane.cuts:
        return
    word = words(stream_of(args, chain, CUTS), lane.sequence_start, 0, 0)[0]
    start = _cut(lane, lane.stretch - 1, word) if lane.stretch else 0
    stop = _cut(lane, lane.stretch + 0, word) if lane.stretch < lane.cuts else lane.sequence_length
    path = args.paths + (chain.path + lane.sequence_start)
    lane.start, lane.length, lane.log_likelihood = lane.sequence_start + start, stop - start, 0.0
    lane.first_state = path[start] if start else FREE
    lane.next_state = path[stop] if stop < lane.sequence_length else FREE


@inlined
def _cut(lane: Record, index: int, word: int) -> int:
    fours = (lane.sequence_length + 3) // 4
    return (index * fours + word % fours) // lane.cuts * 4
