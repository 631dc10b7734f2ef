"""The Metropolis update of the occupied states' parameters, given the path.

It takes two turns, each after a pass over the data: one proposes, and the next accepts or restores. Usually each state
is accepted by itself. Where parameters are shared, every other update moves them too, with each state following them
along its ridge, and all stand or fall together.
"""

import math
from typing import NamedTuple

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.layout import MAX_STATES, SETTLING_DRAWS
from gpuhmm.backends.metropolis import newton
from gpuhmm.backends.metropolis.newton import FACTOR, SAVED, VECTORS, PartArrays, parameters_in, record_in
from gpuhmm.backends.metropolis.priors import PRIOR_FIELDS, prior_of, wrapped
from gpuhmm.backends.transitions.numbers import number_of
from gpuhmm.device.intrinsics import Pointer, Stream, inlined, jitted
from gpuhmm.device.triangular import copy, triangle
from gpuhmm.device.variates import uniform

FULL_STEPS = 0.6  # of the updates; the others take a random part of the step, which suits small or skewed states
SHORTEST = 1 / 64
LENGTH, THRESHOLD = range(1000, 1002)  # random numbers, after those of the noise


class Turn(NamedTuple):
    proposing: bool  # or else it decides
    length: float  # of the step, as a share of Newton's
    spread: float  # of the step's noise
    stream: Stream
    first: int  # the index of the first state's random numbers


@jitted
def update(args: Arguments, chain: Chain, part: PartArrays, occupied: int, stride: int, stream: Stream) -> None:
    """While a chain settles, it climbs instead: the steps have no noise, and are kept if they gain.

    A record's vectors are the saved parameters, the proposal's centre, and the log of the acceptance ratio. Where
    states have priors of their own, those are `stride` apart.
    """
    size = part.size
    climbing = chain.sweep < SETTLING_DRAWS
    jointly = size > part.separate and (chain.sweep + chain.turn // 2) % 2 == 1
    first = chain.turn // 2 * (MAX_STATES + 1)
    length = SHORTEST ** max((uniform(stream, first, LENGTH) - FULL_STEPS) / (1 - FULL_STEPS), 0.0)
    turn = Turn(chain.turn % 2 == 0, length, 0.0 if climbing else math.sqrt(length * (2 - length)), stream, first)
    sign = -1.0 if turn.proposing else 1.0
    for k in range(occupied):
        at = parameters_in(part, k)
        expansion = record_in(part, k)
        if turn.proposing:
            copy(at, expansion + VECTORS * part.block, size)
            copy(expansion, expansion + SAVED * part.block, triangle(size + 1))
            _log_ratio(part, k)[0] = 0
        priors = part.priors + (number_of(args, chain, k) * stride if stride else 0)
        factor = expansion + FACTOR * part.block
        log_posterior = newton.factor_posterior(expansion, at, priors, part.shared, factor, size, part.separate)
        _log_ratio(part, k)[0] += sign * log_posterior
    if jointly:
        _log_ratio(part, 0)[0] += sign * _step_shared(part, turn, occupied)
    for k in range(occupied):
        copy(part.parameters + part.separate, parameters_in(part, k) + part.separate, size - part.separate)
        _log_ratio(part, k)[0] += sign * _step_state(part, turn, k)
    if not turn.proposing:
        _accept(part, turn, occupied, jointly, climbing)


@inlined
def _log_ratio(part: PartArrays, k: int) -> Pointer:
    return record_in(part, k) + (VECTORS * part.block + 2 * part.size)


@inlined
def _step_shared(part: PartArrays, turn: Turn, occupied: int) -> float:
    """Step the shared parameters, with the states' own eliminated. It works in the record after the occupied states'.

    Returns the log prior, plus the log density of the step or of its reverse.
    """
    separate = part.separate
    count = part.size - separate
    total = record_in(part, occupied)
    for i in range(count + 1):
        for j in range(i + 1):
            entry = FACTOR * part.block + triangle(separate + i) + separate + j
            total[triangle(i) + j] = 0
            for k in range(occupied if j < count else 0):
                total[triangle(i) + j] += record_in(part, k)[entry]
    at = part.parameters + separate
    priors = part.priors + separate * PRIOR_FIELDS
    factor = total + FACTOR * part.block
    centre = total + VECTORS * part.block
    log_prior = newton.factor_posterior(total, at, priors, part.shared, factor, count, count)
    for i in range(count):
        centre[i] = turn.length * factor[triangle(count) + i]
    saved = part.expansions + (VECTORS * part.block + separate)
    return log_prior + _step(turn, factor, centre, at, saved, priors, turn.first + MAX_STATES, count)


@inlined
def _step_state(part: PartArrays, turn: Turn, k: int) -> float:
    """Step one state's own parameters, given the shared parameters' step."""
    at = parameters_in(part, k)
    factor = record_in(part, k) + FACTOR * part.block
    saved = record_in(part, k) + VECTORS * part.block
    centre = saved + part.size
    for i in range(part.separate):
        centre[i] = turn.length * factor[triangle(part.size) + i]
        for j in range(part.separate, part.size):
            change = wrapped(prior_of(part.priors, j), at[j] - saved[j])
            centre[i] -= factor[triangle(j) + i] * (change if turn.proposing else -change)
    return _step(turn, factor, centre, at, saved, part.priors, turn.first + k, part.separate)


@jitted
def _step(
    turn: Turn, factor: Pointer, centre: Pointer, at: Pointer, saved: Pointer, priors: Pointer, index: int, size: int
) -> float:
    """Take a step and return its log density, or return that of the step back to the saved parameters."""
    newton.find_centre(factor, centre, at, priors, size, turn.spread == 0)
    if turn.proposing and not newton.draw_around(centre, factor, turn.spread, at, priors, size, turn.stream, index):
        return math.inf
    end = at if turn.proposing else saved
    return newton.log_proposal(centre, factor, turn.spread, end, priors, size) if turn.spread else 0.0


@inlined
def _accept(part: PartArrays, turn: Turn, occupied: int, jointly: bool, climbing: bool) -> None:
    total = 0.0
    for k in range(occupied):
        total += _log_ratio(part, k)[0]
    for k in range(occupied):
        expansion = record_in(part, k)
        least = 0.0 if climbing else math.log(uniform(turn.stream, turn.first + (0 if jointly else k), THRESHOLD))
        if not least < (total if jointly else _log_ratio(part, k)[0]):
            copy(expansion + VECTORS * part.block, parameters_in(part, k), part.size)
            copy(expansion + SAVED * part.block, expansion, triangle(part.size + 1))
