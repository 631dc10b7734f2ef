"""The parameters that a split or a merge proposes, and their part in its acceptance ratio.

A split's sides start at the whole state's parameters, and take three Newton steps, the last with noise. A merge adds
its two states' expansions, and takes one. Each also finds the density of the other's proposal. The merged state is
worked on in the record `spare`, and the sides in the two after it.
"""

import math
from typing import NamedTuple

from gpuhmm.backends.layout import MERGE_PASSES
from gpuhmm.backends.metropolis import newton
from gpuhmm.backends.metropolis.newton import FACTOR, SAVED, VECTORS, PartArrays, parameters_in, record_in
from gpuhmm.backends.metropolis.priors import prior_of, wrapped
from gpuhmm.device.intrinsics import Pointer, Stream, inlined, jitted
from gpuhmm.device.triangular import copy, triangle

OCCAM = 5.0  # nats: about the most that a merge gains by dropping a parameter


class States(NamedTuple):
    first: int
    second: int  # in a split, this is `spare`
    spare: int


@jitted
def propose_parameters(part: PartArrays, states: States, passes: int, stream: Stream, attempt: int) -> float:
    """Go on after so many passes have expanded the sides' likelihoods, and return what that adds to the log ratio.

    Before the first pass, the spare states have the first state's parameters.
    """
    spare = states.spare
    splitting = states.second == spare
    whole = parameters_in(part, states.first if splitting else spare)
    work = record_in(part, spare)
    factor = work + FACTOR * part.block
    centre = work + VECTORS * part.block
    log_ratio = _propose_sides(part, states, passes, stream, attempt)
    if passes == 1 and not splitting:
        for index in range(triangle(part.size + 1)):
            work[index] = record_in(part, spare + 1)[index] + record_in(part, spare + 2)[index]
        log_ratio += newton.factor_posterior(work, whole, part.priors, part.shared, factor, part.size, part.separate)
    if passes == (MERGE_PASSES + 1 if splitting else 0):
        one = spare + 1 if splitting else states.first
        _join(part, one, spare + 2 if splitting else states.second, work)
        newton.find_centre(factor, centre, parameters_in(part, one), part.priors, part.separate, False)
        if splitting:
            return log_ratio + newton.log_proposal(centre, factor, 1.0, whole, part.priors, part.separate)
        if not newton.draw_around(centre, factor, 1.0, whole, part.priors, part.separate, stream, 2 * attempt):
            return -math.inf
        log_ratio -= newton.log_proposal(centre, factor, 1.0, whole, part.priors, part.separate)
        for side in range(2):
            copy(whole, parameters_in(part, spare + 1 + side), part.separate)
    return log_ratio


@inlined
def _propose_sides(part: PartArrays, states: States, passes: int, stream: Stream, attempt: int) -> float:
    """Take each side's next Newton step, and return what that adds to the log ratio."""
    priors = part.priors
    separate = part.separate
    splitting = states.second == states.spare
    factor = record_in(part, states.spare) + FACTOR * part.block
    centre = record_in(part, states.spare) + VECTORS * part.block
    log_ratio = 0.0
    for side in range(2):
        original = states.second if side else states.first
        k = states.spare + 1 + side if passes else original
        at = parameters_in(part, k)
        if passes or not (splitting and side):
            density = newton.factor_posterior(record_in(part, k), at, priors, part.shared, factor, part.size, separate)
            log_ratio += -density if passes == 0 else density if passes > MERGE_PASSES else 0.0
        if 0 < passes <= MERGE_PASSES:
            copy(factor + triangle(part.size), centre, separate)
            newton.find_centre(factor, centre, at, priors, separate, True)
            if passes < MERGE_PASSES:
                copy(centre, at, separate)
            elif not splitting:
                log_ratio += newton.log_proposal(centre, factor, 1.0, parameters_in(part, original), priors, separate)
            elif newton.draw_around(centre, factor, 1.0, at, priors, separate, stream, 2 * attempt + side):
                log_ratio -= newton.log_proposal(centre, factor, 1.0, at, priors, separate)
            else:
                log_ratio = -math.inf
    return log_ratio


@inlined
def merge_loss(part: PartArrays, states: States, smaller: int) -> float:
    """A low guess at what a merge costs in log posterior. `smaller` is the smaller state's number of points.

    The expansions put it too high for states that are far apart, as a log-likelihood flattens out there.
    """
    loss = _join(part, states.first, states.second, record_in(part, states.spare))
    return smaller * math.log1p(max(loss, 0.0) / smaller) - OCCAM * part.separate


@jitted
def _join(part: PartArrays, first: int, second: int, work: Pointer) -> float:
    """Factor the sum of two states' expansions, about the first's parameters, and leave the pull in the vectors.

    Returns what the sum loses at its peak.
    """
    at = parameters_in(part, first)
    other = record_in(part, second)
    joined = work + SAVED * part.block
    factor = work + FACTOR * part.block
    gap = work + VECTORS * part.block
    for index in range(triangle(part.size + 1)):
        joined[index] = record_in(part, first)[index] + other[index]
    for i in range(part.separate):
        gap[i] = wrapped(prior_of(part.priors, i), at[i] - parameters_in(part, second)[i])
    loss = 0.0
    for i in range(part.separate):
        push = 0.0
        for j in range(part.separate):
            push += other[triangle(max(i, j)) + min(i, j)] * gap[j]
        joined[triangle(part.size) + i] -= push
        loss += (0.5 * push - other[triangle(part.size) + i]) * gap[i]
    newton.factor_posterior(joined, at, part.priors, part.shared, factor, part.size, part.separate)
    copy(factor + triangle(part.size), gap, part.separate)
    for i in range(part.separate):
        loss -= 0.5 * gap[i] ** 2
    return loss
