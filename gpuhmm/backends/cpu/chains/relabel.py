"""Give a long chain's path the labels that `compact` is about to give its states."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.chains.compact import has_gaps, relabel_path
from gpuhmm.device.intrinsics import Pointer


def relabel_segments(args: Arguments, item: int, scratch: Pointer) -> None:
    segment = args.segments[item]
    chain = args.chains[segment.chain]
    if not chain.idle and chain.segments > 1 and has_gaps(args, chain):
        relabel_path(args, chain, segment.start, segment.stop)
