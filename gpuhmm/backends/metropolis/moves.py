"""The parameters that a split or a merge proposes, and their part in its acceptance ratio.

A split's sides start at the whole state's parameters, and take three Newton steps, the last with noise. A merge adds
its two states' expansions, and takes one. Each also finds the density of the other's proposal. The merged state is
worked on in the record `spare`, and the sides in the two after it.
"""

import math

from gpuhmm.backends.layout import MERGE_PASSES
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
from gpuhmm.backends.metropolis.priors import prior_of, wrapped
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.philox import Stream
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.triangular import triangle

OCCAM = 5.0  # nats: about the most that a merge gains by dropping a parameter


@jitted
def propose_parameters(
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    expansions: Pointer,
    first: int,
    second: int,
    spare: int,
    passes: int,
    stream: Stream,
    attempt: int,
    size: int,
    separate: int,
    all_parameters: int,
    block: int,
) -> float:
    """Go on after so many passes have expanded the sides' likelihoods, and return what that adds to the log ratio.

    In a split, `second` is `spare`. Before the first pass, the spare states have the first's parameters.
    """
    splitting, log_ratio, record = second == spare, 0.0, BLOCKS * block
    whole, work = parameters + (first if splitting else spare) * all_parameters, expansions + spare * record
    factor, centre, last = work + FACTOR * block, work + VECTORS * block, triangle(size + 1) - 1
    for side in range(2):
        at, expansion = parameters + (spare + 1 + side) * all_parameters, work + (1 + side) * record
        part = second if side else first
        if passes == 0:
            at, expansion = parameters + part * all_parameters, expansions + part * record
        if passes or not (splitting and side):
            log_posterior = factor_posterior(expansion, at, priors, shared, factor, size, separate)
            log_ratio += -log_posterior if passes == 0 else log_posterior if passes > MERGE_PASSES else 0.0
        if 0 < passes <= MERGE_PASSES:
            copy(factor + triangle(size), centre, separate)
            find_centre(factor, centre, at, priors, separate, True)
            if passes < MERGE_PASSES:
                copy(centre, at, separate)
            elif not splitting:
                log_ratio += log_proposal(centre, factor, 1.0, parameters + part * all_parameters, priors, separate)
            elif draw_around(centre, factor, 1.0, at, priors, separate, stream, 2 * attempt + side):
                log_ratio -= log_proposal(centre, factor, 1.0, at, priors, separate)
            else:
                log_ratio = -math.inf
    if passes == 1 and not splitting:
        for index in range(last + 1):
            work[index] = work[record + index] + work[2 * record + index]
        log_ratio += factor_posterior(work, whole, priors, shared, factor, size, separate)
    if passes == (MERGE_PASSES + 1 if splitting else 0):
        one, other = spare + 1 if splitting else first, spare + 2 if splitting else second
        _join(priors, shared, parameters, expansions, one, other, work, size, separate, all_parameters, block)
        find_centre(factor, centre, parameters + one * all_parameters, priors, separate, False)
        if not (splitting or draw_around(centre, factor, 1.0, whole, priors, separate, stream, 2 * attempt)):
            return -math.inf
        log_ratio += (1 if splitting else -1) * log_proposal(centre, factor, 1.0, whole, priors, separate)
        for side in range(0 if splitting else 2):
            copy(whole, whole + (1 + side) * all_parameters, separate)
    return log_ratio


@inlined
def merge_loss(
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    expansions: Pointer,
    first: int,
    second: int,
    spare: int,
    smaller: int,
    size: int,
    separate: int,
    all_parameters: int,
    block: int,
) -> float:
    """A low guess at what a merge costs in log posterior. `smaller` is the smaller state's number of points.

    The expansions put it too high for states that are far apart, as a log-likelihood flattens out there.
    """
    work = expansions + spare * BLOCKS * block
    loss = _join(priors, shared, parameters, expansions, first, second, work, size, separate, all_parameters, block)
    return smaller * math.log1p(max(loss, 0.0) / smaller) - OCCAM * separate


@jitted
def _join(
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    expansions: Pointer,
    first: int,
    second: int,
    work: Pointer,
    size: int,
    separate: int,
    all_parameters: int,
    block: int,
) -> float:
    """Factor the sum of two states' expansions, about the first's parameters, and leave the pull in the vectors.

    Returns what the sum loses at its peak.
    """
    at, other, loss = parameters + first * all_parameters, expansions + second * BLOCKS * block, 0.0
    joined, factor, gap = work + SAVED * block, work + FACTOR * block, work + VECTORS * block
    for index in range(triangle(size + 1)):
        joined[index] = expansions[first * BLOCKS * block + index] + other[index]
    for i in range(separate):
        gap[i] = wrapped(prior_of(priors, i), at[i] - parameters[second * all_parameters + i])
    for i in range(separate):
        push = 0.0
        for j in range(separate):
            push += other[triangle(max(i, j)) + min(i, j)] * gap[j]
        joined[triangle(size) + i] -= push
        loss += (0.5 * push - other[triangle(size) + i]) * gap[i]
    factor_posterior(joined, at, priors, shared, factor, size, separate)
    copy(factor + triangle(size), gap, separate)
    for i in range(separate):
        loss -= 0.5 * gap[i] ** 2
    return loss
