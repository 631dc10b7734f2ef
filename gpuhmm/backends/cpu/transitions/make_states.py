"""Fill in the weights and rows of the states that `count_states` found were needed."""

import math

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.cpu.transitions.rows import shapes_to_log_gammas, store_row
from gpuhmm.backends.cpu.transitions.sticks import log_kept, walk_row
from gpuhmm.backends.purposes import ROWS
from gpuhmm.backends.transitions.dirichlet import cell_number, prior_count
from gpuhmm.device.intrinsics import WIDTH, Pointer
from gpuhmm.device.intrinsics.pointers import as_doubles, as_integers


def make_states(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    margins = args.margins + chain.states
    old = chain.k_plus
    for k in range(old, chain.k):
        kept = log_kept(args, chain, k)
        margins[k].log_weight = margins[k].log_tail + math.log(-math.expm1(kept))
        margins[k + 1].log_tail = margins[k].log_tail + kept
    # A new row r is born with r cells, whose gamma draws are made together.
    logs = as_doubles(scratch)
    cells = 0
    numbers = as_integers(logs + (chain.k * chain.k + WIDTH))
    for row in range(old + 1, chain.k + 1):
        for k in range(row):
            logs[cells] = prior_count(args, chain, row, k, chain.k + 0)
            numbers[cells] = cell_number(row, k)
            cells += 1
    shapes_to_log_gammas(logs, numbers, cells, stream_of(args, chain, ROWS))
    for row in range(chain.k + 1):
        first = chain.cells + row * chain.room
        needed, log_head = walk_row(args, chain, row, margins[max(old, row)].log_tail, True)
        for k in range(needed, chain.k):
            args.rows[first + k] = 0
        if row > old:
            store_row(args, first, logs, row, row, log_head, as_doubles(numbers))
            logs = logs + row
