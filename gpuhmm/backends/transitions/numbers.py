"""The user's numbers for the states, which decide their priors and their forbidden transitions."""

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.layout import DURATION_FIELDS
from gpuhmm.device.intrinsics import Pointer, inlined
from gpuhmm.device.intrinsics.pointers import row_of


@inlined
def number_place(args: Arguments, chain: Chain, k: int) -> Pointer:
    later = args.logit_count + DURATION_FIELDS * args.durations
    return args.parameters + ((chain.states + k + 1) * args.parameter_count - later - 1)


@inlined
def number_of(args: Arguments, chain: Chain, k: int) -> int:
    return int(number_place(args, chain, k)[0])


@inlined
def state_priors(args: Arguments, chain: Chain, k: int) -> Pointer:
    offset = number_of(args, chain, k) * args.prior_stride if args.prior_stride else 0
    return row_of(args.priors, chain.series, args.prior_count) + offset


@inlined
def state_shared(args: Arguments, chain: Chain, k: int) -> Pointer:
    """A state with priors of its own has its fixed scales or rates after them."""
    if args.prior_stride:
        return state_priors(args, chain, k) + (args.prior_stride - args.columns)
    return row_of(args.shared, chain.number, args.columns)
