"""The compiled functions of the regression in `regression.py`.

Write v = (1, lags, values). A state's parameters are a whitening matrix W, with a row for each column, such that W·v
is standard normal; its last block is lower triangular.

After W comes the mean, where the prior needs it. The coefficients are W, scaled for base 2, and the peak. The
statistics are Σ v·vᵀ.
"""

import math

import numpy as np

from gpuhmm.device.hyperprior import SHAPE
from gpuhmm.device.intrinsics import WIDTH, Pointer, Stream, Vector, floats, fma, inlined, jitted
from gpuhmm.device.intrinsics.compiler import outlined
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.intrinsics.pointers import as_floats
from gpuhmm.device.intrinsics.vectors import with_element
from gpuhmm.device.triangular import cholesky, copy, solve_transposed, triangle
from gpuhmm.device.variates import draw_log_gamma, normal
from gpuhmm.families import normal_prior
from gpuhmm.families.normal_prior import MEAN, MEAN_PRECISION, MEAN_WEIGHT, NORMAL_FIELDS, ROUNDING

LAG_WEIGHT, PRIOR_FIELDS = NORMAL_FIELDS, NORMAL_FIELDS + 1
MAX_FEATURES = 256
BASE_TWO = math.sqrt(0.5 * LOG2E)


@inlined
def _count_missing(observation: Pointer, columns: int, feature_count: int, most_missing: int) -> int:
    if not most_missing:
        return 0 if observation[feature_count - 1] == observation[feature_count - 1] else columns
    missing = 0
    for index in range(feature_count - columns, feature_count):
        missing += int(observation[index] != observation[index])
    return missing


@jitted
def _factor_gap(
    whitening: Pointer,
    stride: int,
    observation: Pointer,
    missing: int,
    factor: Pointer,
    columns: int,
    feature_count: int,
) -> None:
    """|W·v|² as a quadratic in the missing cells, factored: see `cholesky`."""
    terms = factor + triangle(missing + 1)
    for index in range(triangle(missing + 1)):
        factor[index] = 0
    for column in range(columns):
        row, found = whitening + column * (feature_count + 1) * stride, 0
        terms[missing] = row[0]
        for index in range(feature_count):
            if observation[index] == observation[index]:
                terms[missing] += np.float64(row[(index + 1) * stride]) * observation[index]
            else:
                terms[found] = row[(index + 1) * stride]
                found += 1
        for i in range(missing + 1):
            for j in range(i + 1):
                factor[triangle(i) + j] += terms[i] * terms[j]
    cholesky(factor, missing, missing + 1)


@outlined
def _marginal_density(
    coefficients: Pointer, observation: Pointer, missing: int, factor: Pointer, columns: int, feature_count: int
) -> Vector:
    """Of a row's observed cells."""
    peak = coefficients + columns * (feature_count + 1)
    density = peak[0]
    for lane in range(WIDTH):
        _factor_gap(as_floats(coefficients) + lane, WIDTH, observation, missing, factor, columns, feature_count)
        marginal = as_floats(peak)[lane] - factor[triangle(missing + 1) - 1]
        for i in range(missing):
            marginal -= math.log2(factor[triangle(i) + i] / BASE_TWO)
        density = with_element(density, lane, marginal)
    return density


@inlined
def log_density(
    coefficients: Pointer, observation: Pointer, room: Pointer, columns: int, feature_count: int, most_missing: int
) -> Vector:
    width, missing = feature_count + 1, _count_missing(observation, columns, feature_count, most_missing)
    if missing == columns:
        return floats(0)
    if missing:
        return _marginal_density(coefficients, observation, missing, room, columns, feature_count)
    density = coefficients[columns * width]
    for column in range(columns):
        row = coefficients + column * width
        distance = row[0]
        for index in range(width - columns + column):
            distance = fma(row[index + 1], observation[index], distance)
        density -= distance * distance
    return density


@inlined
def deal_density(
    coefficients: Pointer, observation: Pointer, room: Pointer, columns: int, feature_count: int
) -> Vector:
    return log_density(coefficients, observation, room, columns, feature_count, 0)


@inlined
def impute(
    observation: Pointer,
    parameters: Pointer,
    completed: Pointer,
    stream: Stream,
    position: int,
    room: Pointer,
    columns: int,
    feature_count: int,
    most_missing: int,
) -> None:
    missing = _count_missing(observation, columns, feature_count, most_missing) % columns
    drawn, taken = room + triangle(missing), 0
    if missing:
        _factor_gap(parameters, 1, observation, missing, room, columns, feature_count)
        for i in range(missing):
            drawn[i] = normal(stream, position, i) - drawn[i]
        solve_transposed(room, missing, drawn)
    for index in range(feature_count):
        completed[index] = observation[index]
        if missing and observation[index] != observation[index]:
            completed[index] = drawn[taken]
            taken += 1


@inlined
def accumulate(statistics: Pointer, observation: Pointer, thread: int, threads: int, feature_count: int) -> None:
    if observation[feature_count - 1] == observation[feature_count - 1]:
        for i in range(thread, feature_count + 1, threads):
            for j in range(i + 1):
                statistics[triangle(i) + j] += _cell(observation, i) * _cell(observation, j)


@inlined
def _cell(observation: Pointer, index: int) -> float:
    return np.float64(observation[index - 1]) if index else 1.0


@jitted
def draw(
    statistics: Pointer,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    k: int,
    columns: int,
    feature_count: int,
) -> None:
    """With L the factor of the posterior's cross-products, W = (normals, a Bartlett factor)·L⁻¹."""
    width, count = feature_count + 1, statistics[0]
    means, independent = parameters + columns * width, priors[MEAN_WEIGHT] == 0
    if independent:
        _centre_on_mean(columns, statistics, means)
        for i in range(columns):  # the values' sums are kept in the mean's place
            means[i], statistics[triangle(i + 1)] = statistics[triangle(i + 1)], 0
    _add_prior(statistics, priors, shared, priors[MEAN_WEIGHT], count, columns, feature_count)
    cholesky(statistics, width, width)
    for column in range(columns):
        row, last = parameters + column * width, width - columns + column
        for index in range(width):
            row[index] = normal(stream, k, column * width + index) if index < last else 0.0
        shape = priors[SHAPE] + 0.5 * (count - (columns - 1 - column))
        row[last] = math.sqrt(2 * math.exp(draw_log_gamma(shape, stream, k, column * width + last)))
        solve_transposed(statistics, last + 1, row)
    if independent:
        _draw_mean(count, statistics, priors, parameters, stream, k, columns, feature_count)
    _set_coefficients(priors, parameters, coefficients, columns, feature_count)


@jitted
def _set_coefficients(
    priors: Pointer, parameters: Pointer, coefficients: Pointer, columns: int, feature_count: int
) -> None:
    width, peak = feature_count + 1, 0.0
    for column in range(columns):
        rounding = priors[column * PRIOR_FIELDS + ROUNDING] * _precision(
            parameters, column, column, columns, feature_count
        )
        peak += math.log(parameters[column * width + width - columns + column]) - 0.5 * rounding
    for index in range(columns * width):
        coefficients[index] = BASE_TWO * parameters[index]
    coefficients[columns * width] = LOG2E * peak


@inlined
def _add_prior(
    statistics: Pointer, priors: Pointer, shared: Pointer, weight: float, count: float, columns: int, feature_count: int
) -> None:
    """The mean's prior acts as a weighted observation at which the lags and the values all equal that mean."""
    width = feature_count + 1
    statistics[0] += weight
    for i in range(1, width):
        row, prior = statistics + triangle(i), priors + (i - 1) % columns * PRIOR_FIELDS
        weighted = weight * prior[MEAN]
        row[0] += weighted
        for j in range(1, i + 1):
            row[j] += weighted * priors[(j - 1) % columns * PRIOR_FIELDS + MEAN]
        row[i] += prior[LAG_WEIGHT] if i < width - columns else 2 * shared[(i - 1) % columns] + count * prior[ROUNDING]


@inlined
def _centre_on_mean(columns: int, statistics: Pointer, means: Pointer) -> None:
    """Leave the scatter about the mean in place of the values' cross-products."""
    count = statistics[0]
    for i in range(columns if count else 0):
        for j in range(i + 1):
            crossed = means[i] * statistics[triangle(j + 1)] + means[j] * statistics[triangle(i + 1)]
            statistics[triangle(i + 1) + j + 1] += count * means[i] * means[j] - crossed
    statistics[0] = 1


@inlined
def _draw_mean(
    count: float,
    work: Pointer,
    priors: Pointer,
    parameters: Pointer,
    stream: Stream,
    k: int,
    columns: int,
    feature_count: int,
) -> None:
    width = feature_count + 1
    means, pull = parameters + columns * width, work + triangle(columns)
    for i in range(columns):
        prior = priors + i * PRIOR_FIELDS
        pull[i] = prior[MEAN_PRECISION] * prior[MEAN]
        for j in range(columns):
            precision = _precision(parameters, i, j, columns, feature_count)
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
def _precision(parameters: Pointer, i: int, j: int, columns: int, feature_count: int) -> float:
    width, total = feature_count + 1, 0.0
    for column in range(max(i, j), columns):
        row = parameters + (column * width + width - columns)
        total += row[i] * row[j]
    return total


@inlined
def slide(
    priors: Pointer, parameters: Pointer, moves: Pointer, sign: int, columns: int, feature_count: int, effect_count: int
) -> float:
    width = feature_count + 1
    means = parameters + columns * width
    gain = 0.0
    for column in range(effect_count):
        prior = priors + column * PRIOR_FIELDS
        row = parameters + column * width
        distance = row[0]  # of the prior's mean
        moved = 0.0
        for index in range(feature_count):
            distance += row[index + 1] * priors[index % columns * PRIOR_FIELDS + MEAN]
            moved += row[index + 1] * sign * moves[index % columns]
        row[0] -= moved
        gain += 0.5 * priors[MEAN_WEIGHT] * (distance**2 - (distance - moved) ** 2)
        gain -= normal_prior.log_mean_prior(prior, means[column]) if prior[MEAN_PRECISION] else 0.0
        means[column] += sign * moves[column]
        gain += normal_prior.log_mean_prior(prior, means[column]) if prior[MEAN_PRECISION] else 0.0
    return gain


@inlined
def shared_term(parameters: Pointer, column: int, columns: int, feature_count: int) -> float:
    return _precision(parameters, column, column, columns, feature_count)


@jitted
def _factor_conjugate(
    statistics: Pointer, priors: Pointer, shared: Pointer, work: Pointer, columns: int, feature_count: int
) -> None:
    """The posterior's cross-products, under the conjugate prior or one that is like the independent one."""
    count, weight = statistics[0], priors[MEAN_WEIGHT]
    for column in range(0 if weight else columns):
        weight += normal_prior.mean_weight(priors + column * PRIOR_FIELDS, shared[column]) / columns
    copy(statistics, work, triangle(feature_count + 1))
    _add_prior(work, priors, shared, weight, count, columns, feature_count)
    cholesky(work, feature_count + 1, feature_count + 1)


@jitted
def propose(
    statistics: Pointer,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    work: Pointer,
    stream: Stream,
    index: int,
    columns: int,
    feature_count: int,
) -> None:
    """Under `mean_sd` the proposals hold the mean, and draw a new state's from a normal near its posterior."""
    if priors[MEAN_PRECISION]:
        _factor_conjugate(statistics, priors, shared, work, columns, feature_count)
        means = parameters + columns * (feature_count + 1)
        for i in range(columns):
            means[i] = work[triangle(i + 1)] / work[0]
        for j in range(columns):
            noise = normal(stream, index, j) / (work[0] * math.sqrt(2 * priors[SHAPE] + statistics[0]))
            for i in range(j, columns):
                means[i] += work[triangle(i + 1) + j + 1] * noise


@inlined
def _log_mean_odds(priors: Pointer, means: Pointer, factor: Pointer, freedom: float, columns: int) -> float:
    """The mean's prior density over that under `propose`. It spoils the factor's first column."""
    total = 0.0
    for i in range(columns):
        row = factor + triangle(i + 1)
        row[0] = means[i] * factor[0] - row[0]
        for j in range(i):
            row[0] -= row[j + 1] * factor[triangle(j + 1)]
        row[0] /= row[i + 1]
        total += normal_prior.log_mean_prior(priors + i * PRIOR_FIELDS, means[i]) + 0.5 * freedom * row[0] ** 2
        total += math.log(row[i + 1] / (factor[0] * math.sqrt(freedom)))
    return total


@jitted
def log_marginal(
    statistics: Pointer,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    work: Pointer,
    columns: int,
    feature_count: int,
) -> float:
    width, shape, total = feature_count + 1, priors[SHAPE] + 0.5 * statistics[0], 0.0
    _factor_conjugate(statistics, priors, shared, work, columns, feature_count)
    if priors[MEAN_PRECISION]:
        total = _log_mean_odds(priors, parameters + columns * width, work, 2 * shape, columns)
        copy(statistics, work, triangle(width))
        _centre_on_mean(columns, work, parameters + columns * width)
        for i in range(columns):
            work[triangle(i + 1)] = 0
        _add_prior(work, priors, shared, 0.0, statistics[0], columns, feature_count)
        cholesky(work, width, width)
    for i in range(0 if priors[MEAN_PRECISION] else width - columns):
        weight = priors[(i - 1) % columns * PRIOR_FIELDS + LAG_WEIGHT] if i else priors[MEAN_WEIGHT]
        total += columns * math.log(math.sqrt(weight) / work[triangle(i) + i])
    for column in range(columns):
        total += math.lgamma(shape - 0.5 * column) - math.lgamma(priors[SHAPE] - 0.5 * column)
        total += priors[SHAPE] * math.log(2 * shared[column]) - 2 * shape * math.log(work[triangle(width - column) - 1])
    return total


@jitted
def estimate(
    statistics: Pointer,
    priors: Pointer,
    shared: Pointer,
    work: Pointer,
    coefficients: Pointer,
    columns: int,
    feature_count: int,
) -> None:
    """As `draw`, with each random number at its mean."""
    width, count = feature_count + 1, statistics[0]
    _factor_conjugate(statistics, priors, shared, statistics, columns, feature_count)
    for column in range(columns):
        row, last = work + column * width, width - columns + column
        for index in range(width):
            row[index] = 0
        row[last] = math.sqrt(2 * priors[SHAPE] + count - (columns - 1 - column))
        solve_transposed(statistics, last + 1, row)
    _set_coefficients(priors, work, coefficients, columns, feature_count)
