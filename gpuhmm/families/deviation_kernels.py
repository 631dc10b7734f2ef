"""The compiled functions of Hamilton's form.

Write v = (lags, value). A row is v, and then its history: the earlier states, as digits in base K with the latest
lowest. A state's statistics are a count and Σ v for each history, and then Σ v·vᵀ. Its parameters are the mean, the
precision and the coefficients of the lags. Its coefficients are as `backends/phases/chain.py` needs them: an intercept
that lacks the earlier means, the mean, a weight for each entry of v, and the peak.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuhmm.device.hyperprior import SHAPE
from gpuhmm.device.intrinsics import Pointer, Stream, Vector, fma, inlined, jitted, where
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.triangular import cholesky, copy, solve_transposed, triangle
from gpuhmm.device.variates import draw_log_gamma, normal
from gpuhmm.families.normal_prior import MEAN, MEAN_PRECISION, ROUNDING
from gpuhmm.families.regression_kernels import BASE_TWO

LEVEL, PRECISION, FIRST_LAG = range(3)
OWN, SHARED, GIVEN = range(3)  # a parameter's role
OF_MEANS, OF_LAGS, OF_PRECISION = range(3)  # random numbers


class ChainStates(NamedTuple):
    statistics: Pointer
    parameters: Pointer
    statistic_stride: int
    parameter_stride: int
    k: int
    order: int
    histories: int


@inlined
def log_density(coefficients: Pointer, observation: Pointer, order: int) -> Vector:
    distance = coefficients[0]
    for index in range(order + 1):
        distance = fma(coefficients[2 + index], observation[index], distance)
    return where(observation[order] == observation[order], coefficients[order + 3] - distance * distance, 0)


@inlined
def impute(observation: Pointer, completed: Pointer, path: Pointer, position: int, order: int, states: int) -> None:
    """A row that has a value has its lags in the same sequence."""
    copy(observation, completed, order + 1)
    history = 0 * position
    for lag in range(order if observation[order] == observation[order] else 0, 0, -1):
        history = history * states + path[position - lag]
    completed[order + 1] = history


@inlined
def accumulate(
    statistics: Pointer, observation: Pointer, thread: int, threads: int, order: int, histories: int
) -> None:
    if observation[order] == observation[order]:
        sums = statistics + int(observation[order + 1]) * (order + 2)
        products = statistics + histories * (order + 2)
        if thread == 0:
            sums[0] += 1
        for i in range(thread, order + 1, threads):
            sums[1 + i] += observation[i]
            for j in range(i + 1):
                products[triangle(i) + j] += np.float64(observation[i]) * observation[j]


@inlined
def draw_shared(
    statistics: Pointer,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    room: Pointer,
    all_statistics: int,
    all_parameters: int,
    all_coefficients: int,
    states: int,
    order: int,
    histories: int,
    mean_role: int,
    sd_role: int,
    coefficient_role: int,
) -> None:
    """The means together, then the coefficients, and then the precisions, each given the others."""
    every = ChainStates(
        statistics, parameters, all_statistics + 0, all_parameters + 0, states + 0, order + 0, histories + 0
    )
    if mean_role != GIVEN:
        _draw_means(every, priors, room + 0, stream)
    for k in range(states):
        _centre(every, k, room + 0)
    together = states if coefficient_role == SHARED else 1
    for first in range(0, 0 if coefficient_role == GIVEN else states, together):
        _draw_lags(every, first, first + together, room + 0, stream)
    together = states if sd_role == SHARED else 1
    for first in range(0, 0 if sd_role == GIVEN else states, together):
        _draw_precision(every, first, first + together, priors, shared[0], stream)
    for k in range(states):
        _set_coefficients(_parameters(every, k), priors, coefficients + k * all_coefficients, order + 0)


@inlined
def _parameters(every: ChainStates, k: int) -> Pointer:
    return every.parameters + k * every.parameter_stride


@inlined
def _sums(every: ChainStates, k: int, history: int) -> Pointer:
    """The products come in the place of the history after the last."""
    return every.statistics + (k * every.statistic_stride + history * (every.order + 2))


@inlined
def _weight(every: ChainStates, k: int, index: int) -> float:
    """Of an entry of v, in the residual."""
    return 1.0 if index == every.order else -_parameters(every, k)[FIRST_LAG + index]


@jitted
def _draw_means(every: ChainStates, priors: Pointer, work: Pointer, stream: Stream) -> None:
    """A residual is linear in the means, with loadings that depend on the step's state and history alone."""
    count = every.k
    pulls = work + triangle(count)
    loadings = work + triangle(count + 1)
    for i in range(count + 1):
        for j in range(i + 1):
            work[triangle(i) + j] = priors[MEAN_PRECISION] * (priors[MEAN] if i == count else 1.0 * (i == j))
    for k in range(count):
        for history in range(every.histories):
            sums = _sums(every, k, history)
            total = _load(every, k, history, loadings)
            for i in range(count):
                scaled = _parameters(every, k)[PRECISION] * loadings[i]
                pulls[i] += scaled * total
                for j in range(i + 1):
                    work[triangle(i) + j] += scaled * sums[0] * loadings[j]
    _draw_normal(work, count, stream, OF_MEANS + 0, 0 * count)
    for k in range(count):
        _parameters(every, k)[LEVEL] = pulls[k]


@inlined
def _load(every: ChainStates, k: int, history: int, loadings: Pointer) -> float:
    """Set each mean's loading, and return the sum of the residuals if the means were 0."""
    sums = _sums(every, k, history)
    for state in range(every.k):
        loadings[state] = state == k
    total = sums[1 + every.order]
    for lag in range(every.order):
        loadings[history % every.k] += _weight(every, k, lag)
        total += _weight(every, k, lag) * sums[1 + lag]
        history = history // every.k
    return total


@jitted
def _draw_normal(work: Pointer, size: int, stream: Stream, kind: int, first: int) -> None:
    """`work` has a packed precision, and then a row of the precision times the mean, which the draw replaces."""
    cholesky(work, size, size + 1)
    for i in range(size):
        work[triangle(size) + i] += normal(stream, kind, first + i)
    solve_transposed(work, size, work + triangle(size))


@jitted
def _centre(every: ChainStates, k: int, means: Pointer) -> None:
    """Turn a state's Σ v·vᵀ into that of the deviations."""
    products = _sums(every, k, every.histories)
    means[every.order] = _parameters(every, k)[LEVEL]
    for history in range(every.histories):
        sums = _sums(every, k, history)
        rest = history
        for lag in range(every.order):
            means[lag] = _parameters(every, rest % every.k)[LEVEL]
            rest = rest // every.k
        for i in range(every.order + 1):
            for j in range(i + 1):
                products[triangle(i) + j] += means[i] * (sums[0] * means[j] - sums[1 + j]) - means[j] * sums[1 + i]


@jitted
def _draw_lags(every: ChainStates, first: int, stop: int, work: Pointer, stream: Stream) -> None:
    """For some states that share them. Each is standard normal in the prior."""
    order = every.order
    for i in range(order + 1):
        for j in range(i + 1):
            work[triangle(i) + j] = i == j
            for k in range(first, stop):
                product = _sums(every, k, every.histories)[triangle(i) + j]
                work[triangle(i) + j] += _parameters(every, k)[PRECISION] * product
    _draw_normal(work, order, stream, OF_LAGS + 0, first * order)
    for k in range(first, stop):
        copy(work + triangle(order), _parameters(every, k) + FIRST_LAG, order)


@jitted
def _draw_precision(every: ChainStates, first: int, stop: int, priors: Pointer, scale: float, stream: Stream) -> None:
    steps = 0.0
    squares = 0.0
    for k in range(first, stop):
        for history in range(every.histories):
            steps += _sums(every, k, history)[0]
        for i in range(every.order + 1):
            for j in range(i + 1):
                product = _sums(every, k, every.histories)[triangle(i) + j]
                squares += (1 + (i != j)) * _weight(every, k, i) * _weight(every, k, j) * product
    rate = scale + 0.5 * (max(squares, 0.0) + steps * priors[ROUNDING])  # the squares are below 0 only by rounding
    precision = math.exp(draw_log_gamma(priors[SHAPE] + 0.5 * steps, stream, OF_PRECISION, first)) / rate
    for k in range(first, stop):
        _parameters(every, k)[PRECISION] = precision


@inlined
def _set_coefficients(parameters: Pointer, priors: Pointer, coefficients: Pointer, order: int) -> None:
    precision = parameters[PRECISION]
    slope = BASE_TWO * math.sqrt(precision)
    coefficients[0] = -slope * parameters[LEVEL]
    coefficients[1] = parameters[LEVEL]
    for lag in range(order):
        coefficients[2 + lag] = -slope * parameters[FIRST_LAG + lag]
    coefficients[order + 2] = slope
    coefficients[order + 3] = 0.5 * LOG2E * (math.log(precision) - priors[ROUNDING] * precision)
