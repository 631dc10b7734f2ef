"""The Numba functions of the regression in `regression.py`.

Write v = (1, lags, values). A state's parameters are a whitening matrix W, with a row for each column, such that W·v
is standard normal; its last block is lower triangular.

After W comes the mean, where the prior needs it. The coefficients are W, scaled for base 2, and the peak. The
statistics are Σ v·vᵀ.
"""

import math

import numpy as np

from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.elementary import LOG2E
from gpuhmm.backends.cpu.emissions import SHAPE
from gpuhmm.backends.cpu.pointers import Pointer, State, as_floats, stack_doubles
from gpuhmm.backends.cpu.random import Stream, log_gamma, normal
from gpuhmm.backends.cpu.triangular import cholesky, solve_transposed, triangle
from gpuhmm.backends.cpu.vectors import WIDTH, Vector, floats, fma, with_element
from gpuhmm.data.dataset import MAX_COLUMNS
from gpuhmm.emissions.normal_prior import MEAN, MEAN_PRECISION, MEAN_WEIGHT, NORMAL_FIELDS, ROUNDING

LAG_WEIGHT, PRIOR_FIELDS = NORMAL_FIELDS, NORMAL_FIELDS + 1
MAX_FEATURES = 256
BASE_TWO = math.sqrt(0.5 * LOG2E)
_WIDEST, _GAP_TERMS, _GAP_ROOM = MAX_FEATURES + 1, MAX_COLUMNS + 1, triangle(MAX_COLUMNS + 1)


@inlined
def _count_missing(state: State, observation: Pointer) -> int:
    missing = 0
    for index in range(state.feature_count - state.columns, state.feature_count):
        missing += observation[index] != observation[index]
    return missing


@jitted
def _factor_gap(
    state: State, whitening: Pointer, stride: int, observation: Pointer, missing: int, factor: Pointer
) -> None:
    """|W·v|² as a quadratic in the missing cells, factored: see `cholesky`."""
    terms = stack_doubles(_GAP_TERMS)
    for index in range(triangle(missing + 1)):
        factor[index] = 0
    for column in range(state.columns):
        row, found = whitening + column * (state.feature_count + 1) * stride, 0
        terms[missing] = row[0]
        for index in range(state.feature_count):
            if observation[index] == observation[index]:
                terms[missing] += np.float64(row[(index + 1) * stride]) * observation[index]
            else:
                terms[found] = row[(index + 1) * stride]
                found += 1
        for i in range(missing + 1):
            for j in range(i + 1):
                factor[triangle(i) + j] += terms[i] * terms[j]
    cholesky(factor, missing, missing + 1)


@jitted
def log_density(state: State, coefficients: Pointer, observation: Pointer) -> Vector:
    columns, width, missing = state.columns, state.feature_count + 1, _count_missing(state, observation)
    if missing == columns:
        return floats(0)
    density = coefficients[columns * width]
    if missing:
        factor = stack_doubles(_GAP_ROOM)
        for lane in range(WIDTH):
            _factor_gap(state, as_floats(coefficients) + lane, WIDTH, observation, missing, factor)
            marginal = as_floats(coefficients + columns * width)[lane] - factor[triangle(missing + 1) - 1]
            for i in range(missing):
                marginal -= math.log2(factor[triangle(i) + i] / BASE_TWO)
            density = with_element(density, lane, marginal)
        return density
    for column in range(columns):
        row = coefficients + column * width
        distance = row[0]
        for index in range(width - columns + column):
            distance = fma(row[index + 1], observation[index], distance)
        density -= distance * distance
    return density


@jitted
def accumulate(
    state: State,
    statistics: Pointer,
    observation: Pointer,
    parameters: Pointer,
    prior: Pointer,
    stream: Stream,
    position: int,
) -> None:
    """Missing cells are drawn given the others, for this sum alone."""
    missing, width = _count_missing(state, observation), state.feature_count + 1
    if missing == state.columns:
        return
    factor, whole = stack_doubles(_GAP_ROOM), stack_doubles(_WIDEST)
    drawn = factor + triangle(missing)
    if missing:
        _factor_gap(state, parameters, 1, observation, missing, factor)
        for i in range(missing):
            drawn[i] = normal(stream, position, i) - drawn[i]
        solve_transposed(factor, missing, drawn)
    whole[0], found = 1, 0
    for index in range(1, width):
        known = observation[index - 1] == observation[index - 1]
        whole[index] = observation[index - 1] if known else drawn[found]
        found += not known
    for i in range(width):
        row, value = statistics + triangle(i), whole[i]
        for j in range(i + 1):
            row[j] += value * whole[j]


@jitted
def draw(
    state: State,
    sums: Pointer,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    k: int,
) -> None:
    """With L the factor of the posterior's cross-products, W = (normals, a Bartlett factor)·L⁻¹."""
    columns, width, count = state.columns, state.feature_count + 1, sums[0]
    means, independent = parameters + columns * width, priors[MEAN_WEIGHT] == 0
    if independent:
        _centre_on_mean(columns, sums, means)
    _add_prior(state, sums, priors, shared, count)
    cholesky(sums, width, width)
    for column in range(columns):
        row, last = parameters + column * width, width - columns + column
        for index in range(width):
            row[index] = normal(stream, k, column * width + index) if index < last else 0.0
        shape = priors[SHAPE] + 0.5 * (count - (columns - 1 - column))
        row[last] = math.sqrt(2 * math.exp(log_gamma(shape, stream, k, column * width + last)))
        solve_transposed(sums, last + 1, row)
    if independent:
        _draw_mean(state, count, sums, priors, parameters, stream, k)
    _set_coefficients(state, priors, parameters, coefficients)


@jitted
def _set_coefficients(state: State, priors: Pointer, parameters: Pointer, coefficients: Pointer) -> None:
    columns, width, peak = state.columns, state.feature_count + 1, 0.0
    for column in range(columns):
        rounding = priors[column * state.prior_count + ROUNDING] * shared_term(state, parameters, column)
        peak += math.log(parameters[column * width + width - columns + column]) - 0.5 * rounding
    for index in range(columns * width):
        coefficients[index] = BASE_TWO * parameters[index]
    coefficients[columns * width] = LOG2E * peak


@inlined
def _add_prior(state: State, sums: Pointer, priors: Pointer, shared: Pointer, count: float) -> None:
    """The mean's prior acts as a weighted observation at which the lags and the values all equal that mean."""
    columns, width = state.columns, state.feature_count + 1
    sums[0] += priors[MEAN_WEIGHT]
    for i in range(1, width):
        row, prior = sums + triangle(i), priors + (i - 1) % columns * state.prior_count
        weighted = priors[MEAN_WEIGHT] * prior[MEAN]
        row[0] += weighted
        for j in range(1, i + 1):
            row[j] += weighted * priors[(j - 1) % columns * state.prior_count + MEAN]
        row[i] += prior[LAG_WEIGHT] if i < width - columns else 2 * shared[(i - 1) % columns] + count * prior[ROUNDING]


@inlined
def _centre_on_mean(columns: int, sums: Pointer, means: Pointer) -> None:
    """Leave only the scatter about the present mean, and keep the values' sums in the mean's place."""
    count = sums[0]
    for i in range(columns if count else 0):
        for j in range(i + 1):
            crossed = means[i] * sums[triangle(j + 1)] + means[j] * sums[triangle(i + 1)]
            sums[triangle(i + 1) + j + 1] += count * means[i] * means[j] - crossed
    for i in range(columns):
        means[i], sums[triangle(i + 1)] = sums[triangle(i + 1)], 0
    sums[0] = 1


@inlined
def _draw_mean(
    state: State, count: float, work: Pointer, priors: Pointer, parameters: Pointer, stream: Stream, k: int
) -> None:
    columns, width = state.columns, state.columns + 1
    means, pull = parameters + columns * width, work + triangle(columns)
    for i in range(columns):
        prior = priors + i * state.prior_count
        pull[i] = prior[MEAN_PRECISION] * prior[MEAN]
        for j in range(columns):
            precision = _precision(state, parameters, i, j)
            pull[i] += precision * means[j]
            if j <= i:
                work[triangle(i) + j] = count * precision + (prior[MEAN_PRECISION] if i == j else 0.0)
    cholesky(work, columns, width)
    for i in range(columns):
        means[i] = pull[i] + normal(stream, k, columns * width + i)
    solve_transposed(work, columns, means)
    for i in range(columns):
        row = parameters + i * width
        row[0] = 0
        for j in range(i + 1):
            row[0] -= row[j + 1] * means[j]


@jitted
def _precision(state: State, parameters: Pointer, i: int, j: int) -> float:
    width, total = state.feature_count + 1, 0.0
    for column in range(max(i, j), state.columns):
        row = parameters + (column * width + width - state.columns)
        total += row[i] * row[j]
    return total


@inlined
def shared_term(state: State, parameters: Pointer, column: int) -> float:
    return _precision(state, parameters, column, column)


@jitted
def log_marginal(state: State, statistics: Pointer, priors: Pointer, shared: Pointer, factor: Pointer) -> float:
    columns, width = state.columns, state.feature_count + 1
    for index in range(state.statistic_count):
        factor[index] = statistics[index]
    _add_prior(state, factor, priors, shared, statistics[0])
    cholesky(factor, width, width)
    shape, total = priors[SHAPE] + 0.5 * statistics[0], 0.0
    for i in range(width - columns):
        weight = priors[(i - 1) % columns * state.prior_count + LAG_WEIGHT] if i else priors[MEAN_WEIGHT]
        total += columns * math.log(math.sqrt(weight) / factor[triangle(i) + i])
    for column in range(columns):
        total += math.lgamma(shape - 0.5 * column) - math.lgamma(priors[SHAPE] - 0.5 * column)
        total += priors[SHAPE] * math.log(2 * shared[column]) - 2 * shape * math.log(
            factor[triangle(width - column) - 1]
        )
    return total


@jitted
def estimate(
    state: State, sums: Pointer, priors: Pointer, shared: Pointer, parameters: Pointer, coefficients: Pointer
) -> None:
    """As `draw`, with each random number at its mean."""
    columns, width, count = state.columns, state.feature_count + 1, sums[0]
    _add_prior(state, sums, priors, shared, count)
    cholesky(sums, width, width)
    for column in range(columns):
        row, last = parameters + column * width, width - columns + column
        for index in range(width):
            row[index] = 0
        row[last] = math.sqrt(2 * priors[SHAPE] + count - (columns - 1 - column))
        solve_transposed(sums, last + 1, row)
    _set_coefficients(state, priors, parameters, coefficients)
