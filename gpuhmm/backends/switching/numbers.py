"""The user's numbers for the states, which decide their priors and their forbidden moves."""

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.pointers import Pointer, row_of


@inlined
def number_place(args: Arguments, chain: Chain, k: int) -> Pointer:
    return args.parameters + ((chain.states + k + 1) * args.parameter_count - args.logit_count - 1)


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


@jitted
def prior_weight(args: Arguments, chain: Chain, row: int, k: int, size: int) -> float:
    """Of a cell of the start row (0) or a transition row, among `size` states. A forbidden move has none."""
    if args.numbered:
        source = number_of(args, chain, row - 1) + 1 if row else 0
        if not args.allowed[source * size + number_of(args, chain, k)]:
            return 0.0
    if row == 0:
        return args.initial
    return (chain.alpha / size if args.dynamic else chain.alpha) + (chain.stickiness if row == k + 1 else 0.0)
