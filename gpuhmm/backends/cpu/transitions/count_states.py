"""Find how many states the slices need, so that the scheduler can make room before they are made."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.transitions.sticks import log_kept, walk_row
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.device.intrinsics import Pointer


def count_states(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    chain.least_slice = 1
    for index in range(chain.first_segment, chain.first_segment + chain.segments):
        chain.least_slice = min(chain.least_slice, args.segments[index].least_slice)
    row = 0
    needed = chain.k_plus + 0
    log_tail = args.margins[chain.states + chain.k_plus].log_tail
    while row <= needed <= MAX_STATES:
        if row > chain.k_plus:
            log_tail += log_kept(args, chain, row - 1)
        needed = max(needed, walk_row(args, chain, row, log_tail, False)[0])
        row += 1
    chain.k = needed
