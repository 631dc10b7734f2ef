"""Gaussian emissions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from gpuhmm import fields
from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import SHAPE
from gpuhmm.device.intrinsics import Pointer, Stream, Vector, floats, inlined
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.special import normal_density
from gpuhmm.device.variates import draw_log_gamma, normal
from gpuhmm.effects import SHIFT, Effect, Loadings
from gpuhmm.errors import InputError
from gpuhmm.families import normal_prior, scaling
from gpuhmm.families.columns import Columns
from gpuhmm.families.emission import Context, Emission, Encoded, Predictive
from gpuhmm.families.family import Family, PerColumn, check_column, check_per_column
from gpuhmm.families.held import Held, shaped
from gpuhmm.families.location_scale import LocationScale, MeasuredNormal, Normal
from gpuhmm.families.normal_prior import MEAN, MEAN_PRECISION, MEAN_WEIGHT, NORMAL_FIELDS, ROUNDING
from gpuhmm.families.regression import Regression
from gpuhmm.variables import Arrays, Variables, by_column


@dataclass(frozen=True, kw_only=True)
class Gaussian(normal_prior.NormalFamily):
    """variance ~ InvGamma(shape, scale), and mu ~ N(mean, variance / mean_weight) or else N(mean, mean_sd²).

    `scale` may be {"gamma": [shape, rate]}, to learn it. `resolution` is the step that the values were rounded to.
    Over several columns the covariance is "full" (inverse Wishart, with these marginals) or "diagonal".
    `error` names a column of known standard errors, whose squares add to the variance.
    """

    name = "gaussian"

    mean_weight: PerColumn = None
    mean_sd: PerColumn = None
    covariance: str | None = None
    error: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_column("error", self.error)
        check_per_column("mean_weight", self.mean_weight)
        check_per_column("mean_sd", self.mean_sd)
        if self.mean_weight is not None and self.mean_sd is not None:
            raise InputError("give mean_weight or mean_sd, not both")
        if self.has_terms and self.mean_weight is not None:
            raise InputError(
                "covariates, a season, shared, error and vary = spread can't go with mean_weight; give mean_sd"
            )
        if (
            fields.choice("covariance", self._covariance, ("full", "diagonal")) == "full"
            and np.size(self.mean_weight or 0) > 1
        ):
            raise InputError("with a full covariance, mean_weight is one number for all the columns")

    @property
    def known_column(self) -> str | None:
        return self.error

    @property
    def _covariance(self) -> str:
        return self.covariance or ("diagonal" if self.has_terms else "full")

    @property
    def is_joint(self) -> bool:
        return not self.has_terms

    @property
    def parameter_names(self) -> list[str]:
        return list(Normal.parameters)

    def prior_keys(self) -> list[str]:
        return [key for key in super().prior_keys() if key != "mean_weight" or not self.has_terms]

    def with_priors(self, keys: Mapping[str, Any]) -> Family:
        """A state's own form of the mean's prior replaces the family's other form."""
        own_form = {"mean_sd", "mean_weight"} & set(keys)
        return Family.with_priors(replace(self, mean_sd=None, mean_weight=None) if own_form else self, keys)

    def of_column(self, place: int, columns: int) -> Self:
        if self.error and columns > 1:
            raise InputError("error is for one value column; for several, give each its own family in a config")
        if self.covariance == "full" and columns > 1:
            raise InputError("covariates, a season, shared, error and vary = spread can't go with a full covariance")
        return super().of_column(place, columns)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"covariance": self._covariance}

    def emission(self, dataset: Dataset) -> Emission:
        if self.has_terms:
            return LocationScale(MeasuredNormal() if self.error else Normal(), self, dataset, mean_sd=self.mean_sd)
        if self._covariance == "full" and len(dataset.columns) > 1:
            return Regression(self, len(dataset.columns), self.mean_weight, self.mean_sd)
        return IndependentColumns(self, len(dataset.columns))


@dataclass(frozen=True)
class IndependentColumns(Emission):
    family: Gaussian
    columns: int

    givable = ("mean", "sd")

    def holding(self, given: Arrays, dataset: Dataset) -> Emission:
        if len(given) == len(self.givable):
            return Held(self, {name: shaped(given, name, name == "sd", column=self.columns) for name in self.givable})
        if self.family.mean_weight is not None:
            raise InputError("a given mean or sd can't go with mean_weight; give mean_sd")
        if self.columns > 1:
            families: list[Family] = [self.family.of_column(place, self.columns) for place in range(self.columns)]
            return Columns(families, dataset).holding(given, dataset)
        return LocationScale(Normal(), self.family, dataset, mean_sd=self.family.mean_sd).holding(given, dataset)

    @property
    def effects(self) -> list[Effect]:
        return [Effect(name, column) for name in self.family.varying for column in range(self.columns)]

    def parts(self, dataset: Dataset) -> list[Part]:
        count = self.columns
        counts = count, count, NORMAL_FIELDS * count, 2 * count, 3 * count, 3 * count
        return [Part((__name__,), *counts, effect_count=len(self.effects), moments=count == 1)]

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        family = self.family
        return family.resolve(family.measure(series.values, ordered), family.mean_weight, family.mean_sd)

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        table, scale = normal_prior.prior_table(resolved)
        features, offsets = self.observe(series, resolved)
        start = np.tile([0.0, 1.0], len(table))
        loadings = Loadings.of_values(self.columns, 0) if self.effects else None
        return Encoded(features, features, table.ravel(), scale, start, offsets.sum(), loadings=loadings)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        mean, precision, spread = parameters[:, 0::2], parameters[:, 1::2], resolved["spread"]
        return by_column(mean=resolved["centre"] + spread * mean, sd=spread / np.sqrt(precision))

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        return parameters[:, 1::2].max(axis=1) ** -0.5

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        standard = scaling.standardise(series.values, resolved["centre"], resolved["spread"])
        return standard, scaling.log_offset(standard, resolved["spread"])

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        sd, spread = states["sd"], resolved["spread"]
        slope = math.sqrt(0.5 * LOG2E) * spread / sd
        peak = np.log2(spread / sd) - LOG2E * (resolved["resolution"] / sd) ** 2 / 24
        return np.dstack([slope, slope * (resolved["centre"] - states["mean"]) / spread, peak]).reshape(len(sd), -1)

    def displaced(self, states: Arrays, effects: Arrays) -> Arrays:
        return states | {"mean": states["mean"] + effects[SHIFT]}

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        mean = states["mean"]
        sd = states["sd"]

        def draw(chosen: np.ndarray, _: Context, random: np.random.Generator) -> np.ndarray:
            values = random.standard_normal((len(chosen), sd.shape[1]))
            values *= sd.take(chosen, axis=0)
            values += mean.take(chosen, axis=0)
            return values

        return Predictive(
            lambda chosen, _: mean.take(chosen, axis=0),
            draw,
            lambda chosen, _, values: ndtr((values - mean.take(chosen, axis=0)) / sd.take(chosen, axis=0)),
        )

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return normal_prior.normal_signature(states["mean"], states["sd"], occupancy)

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return 2 * len(resolved["centre"]) * states


# For each column a state has the parameters (mean, precision), the coefficients (slope, intercept, peak) and the
# statistics (count, sum, sum of squares). Under `mean_sd` the proposals hold the mean, and integrate out the precision.


@inlined
def log_density(coefficients: Pointer, observation: Pointer, columns: int) -> Vector:
    total = floats(0)
    for column in range(columns):
        density = normal_density(coefficients + 3 * column, observation[column])
        total = total + density if column else density
    return total


deal_density = log_density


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
        rate = shared[column] + 0.5 * (_squares(sums, prior, pair[0]) + sums[0] * prior[ROUNDING])
        precision = math.exp(draw_log_gamma(prior[SHAPE] + 0.5 * sums[0], stream, k, 2 * column)) / rate
        prior_precision = prior[MEAN_PRECISION] + prior[MEAN_WEIGHT] * precision
        certainty = prior_precision + sums[0] * precision
        centre = (prior_precision * prior[MEAN] + sums[1] * precision) / certainty
        pair[0], pair[1] = centre + normal(stream, k, 2 * column + 1) / math.sqrt(certainty), precision
        _set_coefficients(coefficients + 3 * column, pair[0], precision, prior)


@inlined
def _squares(sums: Pointer, prior: Pointer, mean: float) -> float:
    """Of the residuals: with the mean integrated out, or else about it. They are below 0 only by rounding."""
    count, squares = sums[0], sums[2]
    if prior[MEAN_WEIGHT] > 0:
        mean = sums[1] / count if count > 0 else 0.0
        squares += prior[MEAN_WEIGHT] * count / (prior[MEAN_WEIGHT] + count) * (mean - prior[MEAN]) ** 2
    return max(squares - mean * (2 * sums[1] - count * mean), 0.0) if count > 0 else 0.0


@inlined
def _set_coefficients(terms: Pointer, mean: float, precision: float, prior: Pointer) -> None:
    slope = math.sqrt(0.5 * LOG2E * precision)
    terms[0], terms[1] = slope, -slope * mean
    terms[2] = 0.5 * LOG2E * (math.log(precision) - prior[ROUNDING] * precision)


@inlined
def slide(priors: Pointer, parameters: Pointer, moves: Pointer, sign: int, effect_count: int) -> float:
    gain = 0.0
    for column in range(effect_count):
        prior = priors + column * NORMAL_FIELDS
        pair = parameters + 2 * column
        before = pair[0] - prior[MEAN]
        pair[0] += sign * moves[column]
        gain += (
            0.5 * (prior[MEAN_PRECISION] + prior[MEAN_WEIGHT] * pair[1]) * (before**2 - (pair[0] - prior[MEAN]) ** 2)
        )
    return gain


@inlined
def shared_term(parameters: Pointer, column: int, columns: int, feature_count: int) -> float:
    return parameters[2 * column + 1]


@inlined
def _posterior(sums: Pointer, prior: Pointer, scale: float) -> tuple[float, float, float]:
    """Under the conjugate prior: the mean's centre and weight, and the variance's scale."""
    before, mean = normal_prior.mean_weight(prior, scale), sums[1] / sums[0] if sums[0] else 0.0
    weight = before + sums[0]
    squares = max(sums[2] - mean * sums[1], 0.0) + before * sums[0] / weight * (mean - prior[MEAN]) ** 2
    return (before * prior[MEAN] + sums[1]) / weight, weight, scale + 0.5 * (squares + sums[0] * prior[ROUNDING])


@inlined
def propose(
    statistics: Pointer, priors: Pointer, shared: Pointer, parameters: Pointer, stream: Stream, index: int, columns: int
) -> None:
    for column in range(columns if priors[MEAN_PRECISION] else 0):
        sums, prior = statistics + 3 * column, priors + column * NORMAL_FIELDS
        centre, weight, scale = _posterior(sums, prior, shared[column])
        parameters[2 * column] = centre + normal(stream, index, column) * math.sqrt(
            scale / (weight * (prior[SHAPE] + 0.5 * sums[0]))
        )


@inlined
def log_marginal(statistics: Pointer, priors: Pointer, shared: Pointer, parameters: Pointer, columns: int) -> float:
    total = 0.0
    for column in range(columns):
        sums, prior, mean = statistics + 3 * column, priors + column * NORMAL_FIELDS, parameters[2 * column]
        centre, weight, scale = _posterior(sums, prior, shared[column])
        shape, of_mean = prior[SHAPE] + 0.5 * sums[0], 0.0
        if prior[MEAN_PRECISION]:
            certainty = weight * shape / scale
            log_proposal = 0.5 * (math.log(certainty) - certainty * (mean - centre) ** 2)
            of_mean = normal_prior.log_mean_prior(prior, mean) - log_proposal
            scale = shared[column] + 0.5 * (_squares(sums, prior, mean) + sums[0] * prior[ROUNDING])
        else:
            of_mean = 0.5 * math.log(prior[MEAN_WEIGHT] / weight)
        total += math.lgamma(shape) - math.lgamma(prior[SHAPE]) + of_mean
        total += prior[SHAPE] * math.log(shared[column]) - shape * math.log(scale)
    return total


@inlined
def estimate(statistics: Pointer, priors: Pointer, shared: Pointer, coefficients: Pointer, columns: int) -> None:
    for column in range(columns):
        sums, prior = statistics + 3 * column, priors + column * NORMAL_FIELDS
        mean, weight, scale = _posterior(sums, prior, shared[column])
        _set_coefficients(
            coefficients + 3 * column, mean, (prior[SHAPE] + 0.5 * sums[0]) * weight / (scale * (weight + 1)), prior
        )
