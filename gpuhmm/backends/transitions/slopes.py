"""Update the slopes of covariates on the transitions. `docs/method.md` derives it.

Each step is given an exponential wait, after which the cells of the matrix are independent. A cell's slopes take a
Metropolis step with its probability integrated out, and leave the rate of that probability's gamma.

A pass over the data sums, for each cell, wait·exp(slopes·x) times the packed triangle of (x, 1)·(x, 1)ᵀ, and then
the x of the cell's own transitions. A chain has those sums for each segment, and after them a Metropolis record for
each cell.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import RECORD_BLOCKS
from gpuhmm.backends.metropolis.newton import PartArrays
from gpuhmm.backends.metropolis.priors import PRIOR_FIELDS
from gpuhmm.backends.metropolis.update import update
from gpuhmm.backends.purposes import SLOPES, TOTALS
from gpuhmm.backends.transitions.dirichlet import WORK, block, prior_weight
from gpuhmm.device.hyperprior import FIRST_FIELD
from gpuhmm.device.intrinsics import Pointer, inlined, jitted
from gpuhmm.device.intrinsics.philox import substream
from gpuhmm.device.intrinsics.pointers import row_of
from gpuhmm.device.special import log_add
from gpuhmm.device.triangular import triangle
from gpuhmm.device.variates import draw_log_gamma


@inlined
def sum_count(slope_count: int) -> int:
    return triangle(slope_count + 1) + slope_count


@inlined
def logits_of(args: Arguments, chain: Chain, j: int, k: int) -> Pointer:
    """A transition's log probability where the covariates are at their means, and then its slopes."""
    return args.parameters + (
        (chain.states + j + 1) * args.parameter_count - args.logit_count + k * (args.slope_count + 1)
    )


@inlined
def sums_of(args: Arguments, chain: Chain, index: int, cell: int) -> Pointer:
    """Of the chain's segment with this index."""
    size = sum_count(args.slope_count)
    return (
        row_of(args.slope_sums, chain.first_segment + RECORD_BLOCKS * chain.number + index, chain.k * chain.k * size)
        + cell * size
    )


@jitted
def update_cell(args: Arguments, chain: Chain, cell: int, log_total: float) -> None:
    """One turn of two. A stay has no slopes."""
    j = cell // chain.k
    k = cell % chain.k
    size = args.slope_count + 0
    weight = prior_weight(args, chain, j + 1, k, chain.k + 0)
    at = (j + 1) * chain.room + k
    if not weight:
        return
    shape = weight + args.counts[chain.cells + at]
    sums = sums_of(args, chain, 0, cell)
    slopes = logits_of(args, chain, j, k) + 1
    record = sums_of(args, chain, chain.segments + 0, RECORD_BLOCKS * cell)
    for index in range(1, chain.segments):
        for entry in range(sum_count(size) if chain.turn % 2 == 0 else triangle(size + 1) * (j != k)):
            sums[entry] += sums_of(args, chain, index, cell)[entry]
    if j != k and args.fixed_slopes:
        slopes[j * (chain.k - 1) + k - int(k > j)] = 1
    _expand(record, sums, slopes, shape, log_total, size)
    if j != k and not args.fixed_slopes:
        priors = row_of(args.priors, chain.series + 1, args.prior_count) + -(FIRST_FIELD + size * PRIOR_FIELDS)
        stream = substream(stream_of(args, chain, SLOPES), cell)
        update(args, chain, PartArrays(priors, priors, slopes, record, size, sum_count(size), size, size), 1, 0, stream)
    block(args, chain, WORK)[at] = (_linear(sums, slopes, size) - record[triangle(size + 1) - 1]) / shape


@jitted
def draw_log_total(args: Arguments, chain: Chain, j: int) -> float:
    """The sum of a row's gammas, which its probabilities leave free."""
    mass = 0.0
    for k in range(chain.k):
        mass += prior_weight(args, chain, j + 1, k, chain.k + 0)
    return draw_log_gamma(mass, stream_of(args, chain, TOTALS), j, 0)


@inlined
def _linear(sums: Pointer, slopes: Pointer, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += slopes[i] * sums[triangle(size + 1) + i]
    return total


@inlined
def _expand(record: Pointer, sums: Pointer, slopes: Pointer, shape: float, log_total: float, size: int) -> None:
    """Of the log-likelihood, slopes·Σx − shape·log(total + Σ wait·exp(slopes·x))."""
    moments = sums + triangle(size)
    last = triangle(size + 1) - 1
    log_rate = log_add(log_total, math.log(sums[last]))
    scale = math.exp(-log_rate) if sums[last] > 0 else 0.0
    for i in range(size):
        for j in range(i + 1):
            record[triangle(i) + j] = shape * scale * (sums[triangle(i) + j] - moments[i] * scale * moments[j])
        record[triangle(size) + i] = sums[last + 1 + i] - shape * scale * moments[i]
    record[last] = _linear(sums, slopes, size) - shape * log_rate if sums[last] < math.inf else -math.inf
