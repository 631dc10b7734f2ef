"""The emissions of the states that a split or a merge proposes.

The merged state is at K+, and the sides in the two places after.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions.expand import sum_expansion
from gpuhmm.backends.cpu.emissions.slots import expansion_of, parameters_of, statistics_of
from gpuhmm.backends.layout import EXPAND
from gpuhmm.device.intrinsics import Pointer, inlined, jitted
from gpuhmm.device.intrinsics.pointers import call
from gpuhmm.device.triangular import copy

HOPELESS = -8.0  # a merge whose log ratio seems to be below this is seldom pursued
LOG_RARELY = -math.log(32)  # the chance that it is


@inlined
def log_marginal(args: Arguments, chain: Record, statistics: Pointer, k: int, index: int) -> float:
    return call(args.state_marginal, (args, chain.number, statistics, k, index))


@jitted
def copy_state(args: Arguments, chain: Record, statistics: Pointer, source: int, target: int) -> None:
    copy(statistics, statistics_of(args, chain, target), args.statistic_count)
    copy(parameters_of(args, chain, source), parameters_of(args, chain, target), args.parameter_count)
    copy(expansion_of(args, chain, source), expansion_of(args, chain, target), args.expansion_count)


@jitted
def clone_first(args: Arguments, chain: Record, proposal: Record) -> None:
    """The new states' parameters start as the first state's."""
    for spare in range(chain.k_plus, chain.k_plus + 3):
        copy(parameters_of(args, chain, proposal.first), parameters_of(args, chain, spare), args.parameter_count)


@jitted
def log_pursuit(args: Arguments, chain: Record, log_ratio: float, first: int, second: int, smaller: int) -> float:
    """The log chance that a merge, with this ratio so far, goes on to the passes that the rest of it costs."""
    loss = call(args.metropolis, (args, chain.number, first, second, smaller, -1))
    return 0.0 if log_ratio - loss > HOPELESS else LOG_RARELY


@jitted
def follow_pass(args: Arguments, chain: Record, proposal: Record) -> None:
    """Go on with the proposal of parameters, from its start or from the pass just made, and ask for another."""
    for side in range(2 if proposal.passes else 0):
        sum_expansion(args, chain, chain.k_plus + 1 + side)
    proposal.log_ratio += call(
        args.metropolis, (args, chain.number, proposal.first, proposal.second, proposal.passes, proposal.attempt)
    )
    proposal.task = EXPAND
    proposal.passes += 1
