"""Proposals that take a Newton step on an expansion of the log-likelihood, and add Student-t noise.

A state has `size` free parameters, of which the first `separate` are its own and the rest are copies of shared ones.
Its expansion is a packed triangle: their curvature, and then a row of the gradient and the log-likelihood.

A state's record has four blocks, each `block` apart: its expansion, a saved one, a factor, and some vectors.
"""

import math

from gpuhmm.backends.layout import RECORD_BLOCKS
from gpuhmm.backends.metropolis.priors import CIRCLE, KIND, LONGEST_STEP, expand_prior, prior_of, wrapped
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.philox import Stream
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.triangular import cholesky, solve_transposed, triangle
from gpuhmm.device.variates import draw_log_gamma, normal

SAVED, FACTOR, VECTORS, BLOCKS = 1, 2, 3, RECORD_BLOCKS
DF = 8.0  # of the noise. Its tails let a chain that is far from the mode jump straight there.
JITTER = 1 + 1e-9  # keeps rounding from making a pivot negative


@inlined
def copy(source: Pointer, target: Pointer, count: int) -> None:
    for index in range(count):
        target[index] = source[index]


@jitted
def factor_posterior(
    expansion: Pointer, at: Pointer, priors: Pointer, shared: Pointer, factor: Pointer, size: int, pivots: int
) -> float:
    """Add the first `pivots` parameters' priors and eliminate them. Returns the log posterior.

    Where the likelihood is 0 or its expansion overflows, the prior alone leads the way.
    """
    last, total = triangle(size + 1) - 1, 0.0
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
    spread *= math.exp(-0.5 * draw_log_gamma(0.5 * DF, stream, index, size)) * math.sqrt(0.5 * DF)
    for i in range(size):
        end[i] = spread * normal(stream, index, i)
    solve_transposed(factor, size, end)
    stands = True
    for i in range(size):
        stands = stands and (prior_of(priors, i)[KIND] != CIRCLE or abs(end[i]) < math.pi)
        end[i] = wrapped(prior_of(priors, i), centre[i] + end[i])
    return stands


@jitted
def log_proposal(centre: Pointer, factor: Pointer, spread: float, end: Pointer, priors: Pointer, size: int) -> float:
    """The density of `draw_around`."""
    squares, determinant = 0.0, 0.0
    for j in range(size):
        noise = 0.0
        for i in range(j, size):
            noise += factor[triangle(i) + j] * wrapped(prior_of(priors, i), end[i] - centre[i])
        squares += (noise / spread) ** 2
        determinant += math.log(factor[triangle(j) + j] / (spread * math.sqrt(DF * math.pi)))
    half = 0.5 * (DF + size)
    return determinant + math.lgamma(half) - math.lgamma(0.5 * DF) - half * math.log1p(squares / DF)
