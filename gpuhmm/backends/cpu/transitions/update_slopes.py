"""Take a turn of the update of the slopes on the transitions."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.transitions.slopes import draw_log_total, update_cell
from gpuhmm.device.intrinsics import Pointer


def update_slopes(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    for j in range(chain.k):
        log_total = draw_log_total(args, chain, j)
        for cell in range(j * chain.k, (j + 1) * chain.k):
            update_cell(args, chain, cell, log_total)
    chain.turn += 1
