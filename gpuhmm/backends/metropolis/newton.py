"""Proposals that take a Newton step on an expansion of the log-likelihood, and add Student-t noise.

A state has `size` free parameters, of which the first `separate` are its own and the rest are copies of shared ones.
Its expansion is a packed triangle: their curvature, and then a row of the gradient and the log-likelihood.

A state's record has four blocks, each `block` apart: its expansion, a saved one, a factor, and some vectors.
"""

import math
from typing import NamedTuple

from gpuhmm.backends.layout import RECORD_BLOCKS
from gpuhmm.backends.metropolis.priors import CIRCLE, KIND, LONGEST_STEP, expand_prior, prior_of, wrapped
from gpuhmm.device.intrinsics import Pointer, Stream, inlined, jitted, words
from gpuhmm.device.triangular import cholesky, solve_transposed, triangle
from gpuhmm.device.variates import box_muller, unit

SAVED = 1
FACTOR = 2
VECTORS = 3
BLOCKS = RECORD_BLOCKS
# Of the noise, whose tails let a chain that is far from the mode jump straight there. Its scale is drawn from DF / 2
# exponentials, which one block of random words gives.
DF = 8.0
JITTER = 1 + 1e-9  # keeps rounding from making a pivot negative
LOG_T_1, LOG_T_2, LOG_T_3 = (
    math.lgamma(0.5 * (DF + size)) - math.lgamma(0.5 * DF) - 0.5 * size * math.log(DF * math.pi) for size in (1, 2, 3)
)


class PartArrays(NamedTuple):
    """One part of a family, in one chain. The pointers lead to the part's entries for the first state."""

    priors: Pointer
    shared: Pointer
    parameters: Pointer
    expansions: Pointer
    all_parameters: int  # of a state, in all the parts
    block: int
    size: int  # the part's number of parameters
    separate: int  # how many of them, at the start, the states don't share


@inlined
def parameters_in(part: PartArrays, k: int) -> Pointer:
    return part.parameters + k * part.all_parameters


@inlined
def record_in(part: PartArrays, k: int) -> Pointer:
    return part.expansions + k * BLOCKS * part.block


@jitted
def factor_posterior(
    expansion: Pointer, at: Pointer, priors: Pointer, shared: Pointer, factor: Pointer, size: int, pivots: int
) -> float:
    """Add the first `pivots` parameters' priors and eliminate them. Returns the log posterior.

    Where the likelihood is 0 or its expansion overflows, the prior alone leads the way.
    """
    last = triangle(size + 1) - 1
    total = 0.0
    for index in range(last + 1):
        total += expansion[index]
    for index in range(last + 1):
        factor[index] = expansion[index] if abs(total) < math.inf and index < last else 0.0
    log_posterior = expansion[last] if expansion[last] == expansion[last] else -math.inf
    for i in range(pivots):
        log_prior, slope, curvature = expand_prior(prior_of(priors, i), shared, at[i])
        factor[triangle(i) + i] = factor[triangle(i) + i] * JITTER + curvature
        factor[triangle(size) + i] += slope
        log_posterior += log_prior
    cholesky(factor, pivots, size + 1)
    return log_posterior


@jitted
def find_centre(factor: Pointer, pull: Pointer, start: Pointer, priors: Pointer, size: int, limited: bool) -> None:
    """Turn `pull`, a gradient times the factor's inverse, into the end of its step from `start`."""
    solve_transposed(factor, size, pull)
    for i in range(size):
        longest = prior_of(priors, i)[LONGEST_STEP] if limited else math.inf
        pull[i] = start[i] + max(min(pull[i], longest), -longest)


@jitted
def draw_around(
    centre: Pointer,
    factor: Pointer,
    spread: float,
    end: Pointer,
    priors: Pointer,
    size: int,
    stream: Stream,
    index: int,
) -> bool:
    """Returns whether the proposal stands. One that goes over half way round a circle doesn't."""
    block = words(stream, index, size, 0)
    gamma = -math.log(unit(block[0]) * unit(block[1]) * unit(block[2]) * unit(block[3]))  # of shape DF / 2
    spread *= math.sqrt(0.5 * DF / gamma)
    for i in range(0, size, 2):
        block = words(stream, index, i, 0)
        end[i] = spread * box_muller(block[0], block[1])
        if i + 1 < size:
            end[i + 1] = spread * box_muller(block[2], block[3])
    solve_transposed(factor, size, end)
    stands = True
    for i in range(size):
        stands = stands and (prior_of(priors, i)[KIND] != CIRCLE or abs(end[i]) < math.pi)
        end[i] = wrapped(prior_of(priors, i), centre[i] + end[i])
    return stands


@jitted
def log_proposal(centre: Pointer, factor: Pointer, spread: float, end: Pointer, priors: Pointer, size: int) -> float:
    """The density of `draw_around`."""
    squares = 0.0
    determinant = 0.0
    product = 1.0
    for j in range(size):
        noise = 0.0
        for i in range(j, size):
            noise += factor[triangle(i) + j] * wrapped(prior_of(priors, i), end[i] - centre[i])
        squares += noise * noise
        product *= factor[triangle(j) + j] / spread
        if j % 2 or j == size - 1:  # two pivots share a log, and their product is in range as their squares were
            determinant += math.log(product)
            product = 1.0
    return determinant + _log_t_constant(size) - 0.5 * (DF + size) * math.log(1 + squares / (DF * spread * spread))


@inlined
def _log_t_constant(size: int) -> float:
    """Of the standard Student-t density in so many dimensions. The usual numbers need no call to lgamma."""
    if size < 4:
        return LOG_T_1 if size == 1 else LOG_T_2 if size == 2 else LOG_T_3 if size == 3 else 0.0
    return math.lgamma(0.5 * (DF + size)) - math.lgamma(0.5 * DF) - 0.5 * size * math.log(DF * math.pi)
