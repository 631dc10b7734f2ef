"""Add a segment's transitions to its long chain's counts. Integer atomics give the same sums in any order."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.transitions.tally import clear, count_runs
from gpuhmm.device.intrinsics import Pointer
from gpuhmm.device.intrinsics.pointers import as_integers, atomic_add


def count_segments(args: Arguments, item: int, scratch: Pointer) -> None:
    segment = args.segments[item]
    chain = args.chains[segment.chain]
    counts = as_integers(scratch)
    if chain.idle or chain.segments == 1:
        return
    clear(args, chain, counts, chain.k)
    count_runs(args.paths + chain.path, segment.start, segment.stop, counts, 0 if args.mixture else chain.k)
    for row in range(1 if args.mixture else chain.k + 1):
        for k in range(chain.k):
            if counts[row * chain.k + k]:
                atomic_add(args.counts + (chain.cells + row * chain.room + k), counts[row * chain.k + k])
