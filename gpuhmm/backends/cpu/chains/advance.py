"""End a chain's sweep."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.layout import FINISHED
from gpuhmm.device.intrinsics import Pointer


def advance(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    chain.sweep = chain.sweep + 1
    chain.turn = 0
    if chain.sweep == chain.until:
        chain.idle = FINISHED
