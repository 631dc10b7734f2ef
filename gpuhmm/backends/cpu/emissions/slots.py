"""Where a chain's emissions are."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.layout import RECORD_BLOCKS
from gpuhmm.device.intrinsics import Pointer, inlined


@inlined
def statistics_of(args: Arguments, chain: Record, k: int) -> Pointer:
    return args.statistics + (chain.states + k) * args.statistic_count


@inlined
def parameters_of(args: Arguments, chain: Record, k: int) -> Pointer:
    return args.parameters + (chain.states + k) * args.parameter_count


@inlined
def expansion_of(args: Arguments, chain: Record, k: int) -> Pointer:
    return args.expansions + (chain.states + k) * RECORD_BLOCKS * args.expansion_count


@inlined
def priors_of(args: Arguments, chain: Record) -> tuple[Pointer, Pointer]:
    """The emissions' prior, and the values that the chain's states share."""
    return args.priors + chain.series * args.prior_count, args.shared + chain.number * args.columns


@inlined
def completed_values(args: Arguments, chain: Record) -> Pointer:
    """The rows that the statistics are of."""
    if args.most_missing:
        return args.completed + chain.path * args.feature_count
    return args.values + chain.values * args.feature_count
