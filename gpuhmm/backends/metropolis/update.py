"""The Metropolis update of the occupied states' parameters, given the path.

It takes two turns, each after a pass over the data: one proposes, and the next accepts or restores. Usually each state
is accepted by itself. Where parameters are shared, every other update moves them too, with each state following them
along its ridge, and all stand or fall together.
"""

import math

from gpuhmm.backends.layout import MAX_STATES, SETTLING_DRAWS
from gpuhmm.backends.metropolis.newton import (
    BLOCKS,
    FACTOR,
    SAVED,
    VECTORS,
    copy,
    draw_around,
    factor_posterior,
    find_centre,
    log_proposal,
)
from gpuhmm.backends.metropolis.priors import PRIOR_FIELDS, prior_of, wrapped
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.philox import Stream
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.triangular import triangle
from gpuhmm.device.variates import uniform

FULL_STEPS = 0.6  # of the updates; the others take a random part of the step, which suits small or skewed states
SHORTEST = 1 / 64
LENGTH, THRESHOLD = 1000, 1001  # random numbers, after those of the noise


@jitted
def update(
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    expansions: Pointer,
    occupied: int,
    sweep: int,
    turn: int,
    stream: Stream,
    size: int,
    separate: int,
    all_parameters: int,
    block: int,
    numbers: Pointer,
    stride: int,
) -> None:
    """While a chain settles, it climbs instead: the steps have no noise, and are kept if they gain.

    A record's vectors are the saved parameters, the proposal's centre, and the log of the acceptance ratio. Where
    states have priors of their own, those are `stride` apart, and `numbers` points to the first state's number.
    """
    proposing, climbing, first = turn % 2 == 0, sweep < SETTLING_DRAWS, turn // 2 * (MAX_STATES + 1)
    jointly, record = size > separate and (sweep + turn // 2) % 2 == 1, BLOCKS * block
    length = SHORTEST ** max((uniform(stream, first, LENGTH) - FULL_STEPS) / (1 - FULL_STEPS), 0.0)
    spread, sign = 0.0 if climbing else math.sqrt(length * (2 - length)), -1.0 if proposing else 1.0
    for k in range(occupied):
        at, expansion = parameters + k * all_parameters, expansions + k * record
        vectors = expansion + VECTORS * block
        if proposing:
            copy(at, vectors, size)
            copy(expansion, expansion + SAVED * block, triangle(size + 1))
            vectors[2 * size] = 0
        own = priors + (int(numbers[k * all_parameters]) * stride if stride else 0)
        vectors[2 * size] += sign * factor_posterior(
            expansion, at, own, shared, expansion + FACTOR * block, size, separate
        )
    if jointly:
        ratio, spare = expansions + (VECTORS * block + 2 * size), first + MAX_STATES
        ratio[0] += sign * _move_shared(
            priors,
            shared,
            parameters,
            expansions,
            occupied,
            proposing,
            length,
            spread,
            stream,
            spare,
            size,
            separate,
            block,
        )
    for k in range(occupied):
        at, expansion = parameters + k * all_parameters, expansions + k * record
        copy(parameters + separate, at + separate, size - separate)
        expansion[VECTORS * block + 2 * size] += sign * _move_state(
            priors, at, expansion, proposing, length, spread, stream, first + k, size, separate, block
        )
    if not proposing:
        _accept(parameters, expansions, occupied, jointly, climbing, stream, first, size, all_parameters, block)


@inlined
def _move_shared(
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    expansions: Pointer,
    occupied: int,
    proposing: bool,
    length: float,
    spread: float,
    stream: Stream,
    index: int,
    size: int,
    separate: int,
    block: int,
) -> float:
    """With the states' own parameters eliminated. Returns the log prior, and the log density of the step or its
    reverse.

    It works in the record after the occupied states'.
    """
    count, total = size - separate, expansions + occupied * BLOCKS * block
    for i in range(count + 1):
        for j in range(i + 1):
            total[triangle(i) + j] = 0
            for k in range(occupied if j < count else 0):
                total[triangle(i) + j] += expansions[
                    (k * BLOCKS + FACTOR) * block + triangle(separate + i) + separate + j
                ]
    at, saved, factor = parameters + separate, expansions + (VECTORS * block + separate), total + FACTOR * block
    priors, centre = priors + separate * PRIOR_FIELDS, total + VECTORS * block
    log_prior = factor_posterior(total, at, priors, shared, factor, count, count)
    for i in range(count):
        centre[i] = length * factor[triangle(count) + i]
    return log_prior + _step(factor, centre, at, saved, priors, proposing, spread, stream, index, count)


@inlined
def _move_state(
    priors: Pointer,
    at: Pointer,
    expansion: Pointer,
    proposing: bool,
    length: float,
    spread: float,
    stream: Stream,
    index: int,
    size: int,
    separate: int,
    block: int,
) -> float:
    """Given the shared parameters' step."""
    factor, saved = expansion + FACTOR * block, expansion + VECTORS * block
    centre = saved + size
    for i in range(separate):
        centre[i] = length * factor[triangle(size) + i]
        for j in range(separate, size):
            change = wrapped(prior_of(priors, j), at[j] - saved[j])
            centre[i] -= factor[triangle(j) + i] * (change if proposing else -change)
    return _step(factor, centre, at, saved, priors, proposing, spread, stream, index, separate)


@jitted
def _step(
    factor: Pointer,
    centre: Pointer,
    at: Pointer,
    saved: Pointer,
    priors: Pointer,
    proposing: bool,
    spread: float,
    stream: Stream,
    index: int,
    size: int,
) -> float:
    """Take a step and return its log density, or return that of the step back to the saved parameters."""
    find_centre(factor, centre, at, priors, size, spread == 0)
    if proposing and not draw_around(centre, factor, spread, at, priors, size, stream, index):
        return math.inf
    return log_proposal(centre, factor, spread, at if proposing else saved, priors, size) if spread else 0.0


@inlined
def _accept(
    parameters: Pointer,
    expansions: Pointer,
    occupied: int,
    jointly: bool,
    climbing: bool,
    stream: Stream,
    first: int,
    size: int,
    all_parameters: int,
    block: int,
) -> None:
    total = 0.0
    for k in range(occupied):
        total += expansions[(k * BLOCKS + VECTORS) * block + 2 * size]
    for k in range(occupied):
        expansion = expansions + k * BLOCKS * block
        least = 0.0 if climbing else math.log(uniform(stream, first + (0 if jointly else k), THRESHOLD))
        if not least < (total if jointly else expansion[VECTORS * block + 2 * size]):
            copy(expansion + VECTORS * block, parameters + k * all_parameters, size)
            copy(expansion + SAVED * block, expansion, triangle(size + 1))
