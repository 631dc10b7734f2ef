"""Clear a long chain's counts, for its segments to add to."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.transitions.tally import clear
from gpuhmm.device.intrinsics import Pointer


def clear_counts(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    if chain.segments > 1:
        clear(args, chain, args.counts + chain.cells, chain.room)
