"""Try to swap the numbers of states that have priors of their own."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.transitions.swap import swap_states
from gpuhmm.device.intrinsics import Pointer
from gpuhmm.device.intrinsics.pointers import as_doubles


def swap_numbers(args: Arguments, item: int, scratch: Pointer) -> None:
    swap_states(args, args.chains[item], as_doubles(scratch), as_doubles(scratch) + 2 * args.parameter_count)
