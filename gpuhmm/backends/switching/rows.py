"""Update the rows, and then α and κ given them, for the models in which the rows can't simply be integrated out."""

import math
from typing import Any

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import ATTEMPTS
from gpuhmm.backends.purposes import ALPHA, STICKINESS
from gpuhmm.backends.switching.dirichlet import CURRENT, PROPOSED, block, copy_rows, draw_proposal
from gpuhmm.backends.switching.numbers import prior_weight
from gpuhmm.backends.switching.slopes import logits_of
from gpuhmm.backends.switching.stationary import nudge_row, try_rows
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.elementary import LEAST_POWER, LN2
from gpuhmm.device.variates import normal, uniform

TRIES = 3  # at fresh rows, of which the first goes with any new K
STEPS = 2  # of Metropolis, for each concentration
LOG_RANGE = 500  # as for the plain models' concentrations


@jitted
def update_switching(args: Arguments, chain: Chain) -> None:
    counts = args.counts + chain.cells
    if args.stationary:
        for attempt in range(TRIES):
            try_rows(args, chain, counts, chain.k_plus + 0, chain.k + 0, -1, ATTEMPTS + attempt)
            chain.k = chain.kept
        for row in range(1, chain.k + 1 if chain.sequences > 1 else 0):
            nudge_row(args, chain, row, ATTEMPTS + TRIES + row)
    else:
        draw_proposal(args, chain, counts, chain.k_plus + 0, chain.k + 0, -1, 0)
        copy_rows(args, chain, PROPOSED, CURRENT, chain.k + 0)
    _store(args, chain)
    _update_concentration(args, chain, args.alpha_prior, ALPHA + 0)
    _update_concentration(args, chain, args.stickiness_prior, STICKINESS + 0)


@inlined
def _store(args: Arguments, chain: Chain) -> None:
    logs = block(args, chain, CURRENT)
    for row in range(chain.k + 1):
        for k in range(chain.k):
            cell = row * chain.room + k
            args.log_rows[chain.cells + cell] = logs[cell]
            args.rows[chain.cells + cell] = math.exp(logs[cell]) if logs[cell] > LEAST_POWER * LN2 else 0.0
            if args.drivers > 0 and row > 0:
                logits_of(args, chain, row - 1, k)[0] = logs[cell]


@jitted
def _update_concentration(args: Arguments, chain: Chain, prior: Any, purpose: int) -> None:
    """By a random walk on its log. Each move out tells of α, and only as much as its weight of κ."""
    if not prior.power:
        return
    weight = min(chain.alpha / chain.k if args.dynamic else chain.alpha, 1.0) if purpose == STICKINESS else 1.0
    width, stream = 2.4 / math.sqrt(prior.power + weight * chain.k * (chain.k - 1)), stream_of(args, chain, purpose)
    value = chain.alpha if purpose == ALPHA else chain.stickiness
    current = _target(args, chain, prior, purpose, value)
    for step in range(STEPS):
        proposal = value * math.exp(width * normal(stream, step, 0))
        if abs(math.log(proposal)) < LOG_RANGE:
            proposed = _target(args, chain, prior, purpose, proposal)
            if math.log(uniform(stream, step, 1)) < proposed - current:
                value, current = proposal, proposed
    _set(chain, purpose, value)


@inlined
def _set(chain: Chain, purpose: int, value: float) -> None:
    if purpose == ALPHA:
        chain.alpha = value
    else:
        chain.stickiness = value


@jitted
def _target(args: Arguments, chain: Chain, prior: Any, purpose: int, value: float) -> float:
    """The rows' log density and the prior's, once the concentration is set to this value."""
    _set(chain, purpose, value)
    total = prior.power * math.log(value) - prior.rate * value - prior.tail * math.log1p(prior.knee * value)
    base, logs = chain.alpha / chain.k if args.dynamic else chain.alpha, block(args, chain, CURRENT)
    of_move, of_stay = math.lgamma(base), math.lgamma(base + chain.stickiness)
    for row in range(1, chain.k + 1):
        mass = 0.0
        for k in range(chain.k):
            weight = prior_weight(args, chain, row, k, chain.k + 0)
            if weight:
                mass += weight
                total += weight * logs[row * chain.room + k] - (of_stay if row == k + 1 else of_move)
        total += math.lgamma(mass)
    return total
