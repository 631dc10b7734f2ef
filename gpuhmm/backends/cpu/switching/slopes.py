"""Take a turn of the update of the slopes on the moves."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.switching.slopes import update_cell
from gpuhmm.device.intrinsics.pointers import Pointer


def update_slopes(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    if chain.idle:
        return
    for cell in range(chain.k * chain.k):
        update_cell(args, chain, cell)
    chain.turn += 1
