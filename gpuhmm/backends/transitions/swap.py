"""Metropolis steps that swap two states' numbers, and so their priors and any given transitions.

Without them a chain keeps its first labelling.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.emissions.family import log_marginal, propose
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import PART_FIELDS
from gpuhmm.backends.metropolis.parts import PARAMETERS, PRIORS, SEPARATE
from gpuhmm.backends.metropolis.priors import expand_prior, prior_of
from gpuhmm.backends.purposes import HELD, SWAP
from gpuhmm.backends.transitions.dirichlet import given_log, is_given, prior_weight
from gpuhmm.backends.transitions.numbers import number_of, number_place, state_priors, state_shared
from gpuhmm.device.intrinsics import Pointer, inlined, jitted
from gpuhmm.device.triangular import copy
from gpuhmm.device.variates import uniform


@jitted
def swap_states(args: Arguments, chain: Chain, saved: Pointer, work: Pointer) -> None:
    """`saved` has room for two states' parameters, and `work` for a state's statistics."""
    stream = stream_of(args, chain, SWAP)
    count = args.parameter_count + 0
    for first in range(chain.k if chain.k > 1 else 0):
        second = (first + 1 + int(uniform(stream, first, 0) * (chain.k - 1))) % chain.k
        one = args.parameters + (chain.states + first) * count
        other = args.parameters + (chain.states + second) * count
        alike = _have_the_same_transitions(args, chain, first, second)
        if alike or not (args.stationary or args.slope_count):  # otherwise the rows don't integrate out
            copy(one, saved, count)
            copy(other, saved + count, count)
            before = _log_state(args, chain, first, -1, work) + _log_state(args, chain, second, -1, work)
            before += 0.0 if alike else _log_path(args, chain)
            numbers = number_place(args, chain, first)[0], number_place(args, chain, second)[0]
            number_place(args, chain, second)[0], number_place(args, chain, first)[0] = numbers
            after = _log_state(args, chain, first, 2 * first, work) + _log_state(
                args, chain, second, 2 * first + 1, work
            )
            after += 0.0 if alike else _log_path(args, chain)
            if not math.log(uniform(stream, first, 1)) < after - before:
                copy(saved, one, count)
                copy(saved + count, other, count)


@inlined
def _have_the_same_transitions(args: Arguments, chain: Chain, first: int, second: int) -> bool:
    one = number_of(args, chain, first)
    other = number_of(args, chain, second)
    size = chain.k
    alike = args.allowed[one] == args.allowed[other] and not (args.given_start or args.given_transitions)
    for k in range(size):
        image = other if k == one else one if k == other else k
        alike = alike and args.allowed[(one + 1) * size + k] == args.allowed[(other + 1) * size + image]
        alike = alike and args.allowed[(k + 1) * size + one] == args.allowed[(image + 1) * size + other]
    return alike


@jitted
def _log_state(args: Arguments, chain: Chain, k: int, index: int, work: Pointer) -> float:
    """The part of its density that its priors bear on. Held parameters are first drawn, unless `index` is −1."""
    priors = state_priors(args, chain, k)
    shared = state_shared(args, chain, k)
    statistics = args.statistics + (chain.states + k) * args.statistic_count
    parameters = args.parameters + (chain.states + k) * args.parameter_count
    if index >= 0:
        propose(args, statistics, priors, shared, parameters, work, stream_of(args, chain, HELD), index)
    total = log_marginal(args, statistics, priors, shared, parameters, work)
    for place in range(args.part_count):
        part = args.parts + place * PART_FIELDS
        for i in range(part[SEPARATE]):
            density, slope, curvature = expand_prior(
                prior_of(priors + part[PRIORS], i), shared, parameters[part[PARAMETERS] + i]
            )
            total += density
    return total


@jitted
def _log_path(args: Arguments, chain: Chain) -> float:
    """With the rows integrated out, and less the terms that no swap changes."""
    total = 0.0
    for row in range(chain.k + 1):
        mass = 0.0
        transitions = 0
        for k in range(chain.k):
            weight = prior_weight(args, chain, row, k, chain.k + 0)
            count = 0 if args.durations and row == k + 1 else args.counts[chain.cells + row * chain.room + k]
            if count > 0 and weight == 0:
                return -math.inf
            mass = mass + weight
            transitions = transitions + count
            total += count * given_log(args, chain, row, k) if count > 0 and is_given(args, row) else 0.0
        total += 0.0 if is_given(args, row) else math.lgamma(mass) - math.lgamma(mass + transitions)
    return total
