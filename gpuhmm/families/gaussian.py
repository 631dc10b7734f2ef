"""Gaussian emissions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpuhmm import fields
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import SHAPE, SHARED_RATE, SHARED_SHAPE, draw_shared_rate
from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.intrinsics.philox import Stream
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.intrinsics.vectors import Vector, floats, fma, negative, where
from gpuhmm.errors import InputError
from gpuhmm.families import regression, scaling
from gpuhmm.families.assembly import Part
from gpuhmm.families.family import Arrays, Encoded, Noise, PerColumn, Variable, by_column, check_per_column
from gpuhmm.families.normal_prior import (
    MEAN,
    MEAN_WEIGHT,
    NORMAL_FIELDS,
    ROUNDING,
    NormalFamily,
    draw_mean,
    draw_precision,
    normal_signature,
    standard_coefficients,
)


@dataclass(frozen=True, kw_only=True)
class Gaussian(NormalFamily):
    """variance ~ InvGamma(shape, scale), and mu ~ N(mean, variance / mean_weight) or else N(mean, mean_sd²).

    `scale` may be {"gamma": [shape, rate]}, to learn it. `resolution` is the step that the values were rounded to.
    Over several columns the covariance is "full" (inverse Wishart, with these marginals) or "diagonal".
    """

    name = "gaussian"
    mean_weight: PerColumn = None
    mean_sd: PerColumn = None
    covariance: str = "full"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_per_column("mean_weight", self.mean_weight)
        check_per_column("mean_sd", self.mean_sd)
        if self.mean_weight is not None and self.mean_sd is not None:
            raise InputError("give mean_weight or mean_sd, not both")
        full = fields.choice("covariance", self.covariance, ("full", "diagonal")) == "full"
        if full and np.size(self.mean_weight or 0) > 1:
            raise InputError("with a full covariance, mean_weight is one number for all the columns")

    def _is_full(self, columns: int) -> bool:
        return self.covariance == "full" and columns > 1

    def parts(self, dataset: Dataset) -> list[Part]:
        columns = len(dataset.columns)
        if self._is_full(columns):
            return [regression.part(dataset, order=0)]
        counts = (columns * each for each in (1, 1, NORMAL_FIELDS, 2, 3, 3))
        return [Part(__name__, *counts, moments=columns == 1)]

    def encode(self, series: Dataset, ordered: bool) -> Encoded:
        scales = self.measure(series.values, ordered)
        prior = self.normal_prior(scales, self.mean_weight, self.mean_sd)
        columns = len(series.columns)
        if self._is_full(columns):
            return regression.encode(series, scales, prior, 0, np.zeros(columns))
        (features, offset), start = self.observe(series, prior.values), np.tile([0.0, 1.0], columns)
        return Encoded(
            features, features, prior.table, prior.shared, start, offset, prior.resolved, self.mean_sd is None
        )

    def decode(self, parameters: np.ndarray, resolved: Mapping[str, np.ndarray]) -> dict[str, Variable]:
        if self._is_full(resolved["centre"].shape[1]):
            return regression.decode(parameters, resolved, order=0)
        mean, precision = parameters[:, 0::2], parameters[:, 1::2]
        return by_column(
            mean=resolved["centre"] + resolved["spread"] * mean, sd=resolved["spread"] / np.sqrt(precision)
        )

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, float]:
        standard = scaling.standardise(series.values, resolved["centre"], resolved["spread"])
        return standard, scaling.log_offset(standard, resolved["spread"])

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        if "covariance" in states:
            return regression.coefficients(self.level_terms(states), states["covariance"], resolved)
        return standard_coefficients(states["mean"], states["sd"], resolved, 0.5 * LOG2E).reshape(len(states["sd"]), -1)

    def signature(self, states: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return np.hstack([normal_signature(states["mean"], states["sd"], occupancy), regression.correlations(states)])

    def free_parameters(self, resolved: Arrays) -> float:
        columns = len(resolved["centre"])
        return columns * (columns + 3) / 2 if self._is_full(columns) else 2 * columns

    def level_terms(self, states: Arrays) -> np.ndarray:
        return states["mean"][..., None]

    def noise(self, states: Arrays, resolved: Arrays) -> Noise:
        if "covariance" in states:
            return regression.noise(states["covariance"])
        return lambda means, chosen, random: means + states["sd"][chosen] * random.standard_normal(means.shape)


# For each column a state has the parameters (mean, precision), the coefficients (slope, intercept, peak) and the
# statistics (count, sum, sum of squares).


@inlined
def log_density(coefficients: Pointer, observation: Pointer, columns: int) -> Vector:
    total = floats(0)
    for column in range(columns):
        value, terms = observation[column], coefficients + 3 * column
        distance = fma(value, terms[0], terms[1])
        density = where(value == value, fma(negative(distance), distance, terms[2]), 0)
        total = total + density if column else density
    return total


@inlined
def accumulate(statistics: Pointer, observation: Pointer, thread: int, threads: int, columns: int) -> None:
    for column in range(thread, columns, threads):
        value, sums = np.float64(observation[column]), statistics + 3 * column
        if value == value:
            sums[0], sums[1], sums[2] = sums[0] + 1, sums[1] + value, sums[2] + value * value


@inlined
def draw(
    statistics: Pointer,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    k: int,
    columns: int,
) -> None:
    for column in range(columns):
        sums, pair, prior = statistics + 3 * column, parameters + 2 * column, priors + column * NORMAL_FIELDS
        precision = draw_precision(
            sums[0], sums[0], sums[1], sums[2], pair[0], prior, shared[column], stream, k, column
        )
        pair[0], pair[1] = draw_mean(sums[0], sums[1], precision, prior, stream, k, column), precision
        _set_coefficients(coefficients + 3 * column, pair[0], precision, prior)


@inlined
def _set_coefficients(terms: Pointer, mean: float, precision: float, prior: Pointer) -> None:
    slope = math.sqrt(0.5 * LOG2E * precision)
    terms[0], terms[1] = slope, -slope * mean
    terms[2] = 0.5 * LOG2E * (math.log(precision) - prior[ROUNDING] * precision)


@inlined
def draw_shared(
    priors: Pointer, shared: Pointer, parameters: Pointer, stride: int, occupied: int, stream: Stream, columns: int
) -> None:
    for column in range(columns):
        prior = priors + column * NORMAL_FIELDS
        if prior[SHARED_SHAPE] > 0:
            rate = prior[SHARED_RATE]
            for k in range(occupied):
                rate += parameters[k * stride + 2 * column + 1]
            shared[column] = draw_shared_rate(prior, rate, occupied, stream, column)


@inlined
def _posterior(sums: Pointer, prior: Pointer, scale: float) -> tuple[float, float, float]:
    """The mean's weight, and the variance's shape and scale."""
    weight, mean = prior[MEAN_WEIGHT] + sums[0], sums[1] / sums[0] if sums[0] else 0.0
    squares = max(sums[2] - mean * sums[1], 0.0) + prior[MEAN_WEIGHT] * sums[0] / weight * (mean - prior[MEAN]) ** 2
    return weight, prior[SHAPE] + 0.5 * sums[0], scale + 0.5 * (squares + sums[0] * prior[ROUNDING])


@inlined
def log_marginal(statistics: Pointer, priors: Pointer, shared: Pointer, columns: int) -> float:
    total = 0.0
    for column in range(columns):
        prior = priors + column * NORMAL_FIELDS
        weight, shape, scale = _posterior(statistics + 3 * column, prior, shared[column])
        total += math.lgamma(shape) - math.lgamma(prior[SHAPE]) + 0.5 * math.log(prior[MEAN_WEIGHT] / weight)
        total += prior[SHAPE] * math.log(shared[column]) - shape * math.log(scale)
    return total


@inlined
def estimate(statistics: Pointer, priors: Pointer, shared: Pointer, coefficients: Pointer, columns: int) -> None:
    for column in range(columns):
        sums, prior = statistics + 3 * column, priors + column * NORMAL_FIELDS
        weight, shape, scale = _posterior(sums, prior, shared[column])
        mean = (prior[MEAN_WEIGHT] * prior[MEAN] + sums[1]) / weight
        _set_coefficients(coefficients + 3 * column, mean, shape * weight / (scale * (weight + 1)), prior)
