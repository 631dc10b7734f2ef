"""Update the rows, and then α and κ given them, for the models in which the rows can't simply be integrated out."""

import math
from typing import Any

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import ATTEMPTS
from gpuhmm.backends.phases.durations import chance_of, shape_of
from gpuhmm.backends.purposes import ALPHA, STICKINESS
from gpuhmm.backends.transitions.concentration import random_walk
from gpuhmm.backends.transitions.dirichlet import CURRENT, PROPOSED, block, copy_rows, draw_proposal, prior_weight
from gpuhmm.backends.transitions.slopes import logits_of
from gpuhmm.backends.transitions.stationary import nudge_row, try_rows
from gpuhmm.device.intrinsics import inlined, jitted
from gpuhmm.device.intrinsics.elementary import LEAST_POWER, LN2

TRIES = 3  # at fresh rows, of which the first goes with any new K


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
    chain.alpha = _update(args, chain, ALPHA + 0, chain.alpha, args.alpha_prior, 1.0 * chain.k * (chain.k - 1))
    weight = min(chain.alpha / chain.k if args.dynamic else chain.alpha, 1.0)
    exits = weight * chain.k * (chain.k - 1)  # each tells of κ only in proportion to its weight
    chain.stickiness = _update(args, chain, STICKINESS + 0, chain.stickiness, args.stickiness_prior, exits)


@inlined
def _store(args: Arguments, chain: Chain) -> None:
    """Under durations the paths read the logs alone, and `rows` gets the transitions of an average step."""
    logs = block(args, chain, CURRENT)
    for row in range(chain.k + 1):
        is_timed = args.durations > 0 and row > 0
        leaving = chance_of(args, chain, row - 1) / shape_of(args, chain, row - 1) if is_timed else 1.0
        for k in range(chain.k):
            cell = row * chain.room + k
            args.log_rows[chain.cells + cell] = logs[cell]
            args.rows[chain.cells + cell] = leaving * math.exp(logs[cell]) if logs[cell] > LEAST_POWER * LN2 else 0.0
            if is_timed and row == k + 1:
                args.rows[chain.cells + cell] = 1 - leaving
            if args.slope_count > 0 and row > 0:
                logits_of(args, chain, row - 1, k)[0] = logs[cell]


@jitted
def _update(args: Arguments, chain: Chain, purpose: int, x: float, prior: Any, evidence: float) -> float:
    return random_walk(args, chain, _log_density, purpose, x, prior, evidence, stream_of(args, chain, purpose))


@jitted
def _log_density(args: Arguments, chain: Chain, purpose: int, value: float) -> float:
    """Of the rows, once the chain's α or κ is set to this value."""
    if purpose == ALPHA:
        chain.alpha = value
    else:
        chain.stickiness = value
    total = 0.0
    base = chain.alpha / chain.k if args.dynamic else chain.alpha
    logs = block(args, chain, CURRENT)
    of_exit = math.lgamma(base)
    of_stay = math.lgamma(base + chain.stickiness)
    for row in range(1, chain.k + 1):
        mass = 0.0
        for k in range(chain.k):
            weight = prior_weight(args, chain, row, k, chain.k + 0)
            if weight:
                mass += weight
                total += weight * logs[row * chain.room + k] - (of_stay if row == k + 1 else of_exit)
        total += math.lgamma(mass)
    return total
