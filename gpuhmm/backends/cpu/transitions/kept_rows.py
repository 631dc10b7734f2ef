"""Update the rows and the concentrations of a model whose rows can't simply be integrated out."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.split_merge.partition import trial_counts
from gpuhmm.backends.transitions.rows import update_switching
from gpuhmm.backends.transitions.stationary import try_rows
from gpuhmm.device.intrinsics import Pointer


def update_rows(args: Arguments, item: int, scratch: Pointer) -> None:
    update_switching(args, args.chains[item])


def try_proposal(args: Arguments, number: int, change: int, gone: int, attempt: int) -> float:
    """The proposals call this through its address, so that it is compiled only for a stationary start."""
    chain = args.chains[number]
    return 1.0 * try_rows(
        args, chain, trial_counts(args, chain), chain.k_plus + change, chain.k + change, gone, attempt
    )
