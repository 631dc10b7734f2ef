"""Poisson emissions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaincc, gammaln

from gpuhmm import fields
from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import FIRST_FIELD, SHAPE
from gpuhmm.device.intrinsics import Pointer, Stream, Vector, floats, fma, inlined, where
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.variates import draw_log_gamma
from gpuhmm.errors import InputError
from gpuhmm.families.distribution import Distribution
from gpuhmm.families.emission import Emission, Encoded, Predictive
from gpuhmm.families.family import Family, check_shared, resolve_shared, shared_prior
from gpuhmm.families.held import Held, shaped
from gpuhmm.families.metropolis.emission import Metropolis
from gpuhmm.families.supports import SUPPORTS, Sample, count_prior, draw_poisson
from gpuhmm.variables import Arrays, Variable, Variables, by_column

MOST_COLLAPSED = 1e11  # the marginal likelihood of a larger total is rounded by over a thousandth of a nat


@dataclass(frozen=True, kw_only=True)
class Poisson(Family):
    """intensity ~ Gamma(shape, rate). `rate` may be {"gamma": [shape, rate]}, to learn it."""

    name = "poisson"

    shape: float | None = None
    rate: float | fields.Form | None = None
    zero_inflated: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shape is not None:
            fields.number("shape", self.shape, 1e-6)
        check_shared("rate", self.rate)
        if (self.has_terms or self.varying or self.zero_inflated is not None) and (
            isinstance(self.rate, dict) or (self.shape is None) != (self.rate is None)
        ):
            raise InputError(
                "with covariates, an exposure, a season, extra zeros or varying levels, "
                "give both shape and rate as numbers, or neither"
            )

    @property
    def takes_exposure(self) -> bool:
        return True

    @property
    def parameter_names(self) -> list[str]:
        return ["intensity", *["zero_mass"] * bool(self.zero_inflated)]

    def emission(self, dataset: Dataset) -> Emission:
        if not (self.has_terms or self.varying or self.zero_inflated):
            return _Conjugate(self)
        priors = {"intensity": {"gamma": [self.shape, self.rate]}} if self.rate else None
        return Metropolis(_Density(priors=priors, zero_inflated=self.zero_inflated), self, dataset)


class _Density(Distribution):
    name, support = "poisson", "counts"
    parameters = {"intensity": {"gamma": [1, 1]}}

    def scaled_priors(self, sample: Sample) -> dict[str, Any]:
        return {"intensity": {"gamma": count_prior(sample.values)}}

    def log_density(self, y: Any, intensity: Any) -> Any:
        return y * np.log(intensity) - intensity - gammaln(y + 1)

    def draw(self, random: np.random.Generator, intensity: Any) -> Any:
        return draw_poisson(random, intensity)

    def cdf(self, y: Any, intensity: Any) -> Any:
        return np.where(y < 0, 0, gammaincc(np.floor(y) + 1, intensity))

    def moments(self, intensity: Any) -> dict[str, Any]:
        return {"mean": intensity, "sd": np.sqrt(intensity)}


@dataclass(frozen=True)
class _Conjugate(Emission):
    family: Poisson

    is_discrete = True
    givable = ("intensity",)

    def holding(self, given: Arrays, dataset: Dataset) -> Emission:
        return Held(self, {"intensity": shaped(given, "intensity", True)})

    def parts(self, dataset: Dataset) -> list[Part]:
        SUPPORTS["counts"].check(dataset, "poisson")
        return [Part((__name__,), 1, 3, FIRST_FIELD, 1, 3, 2)]

    def resolve(self, series: Dataset, ordered: bool) -> Variables:
        shape, rate = count_prior(series.values[~np.isnan(series.values)], self.family.shape)
        return resolve_shared("rate", self.family.rate, rate, 1) | by_column(shape=np.array([shape]))

    def encode(self, series: Dataset, resolved: Arrays) -> Encoded:
        rate, *learned = shared_prior("rate", resolved)
        prior = np.concatenate([resolved["shape"], *learned])
        features, offsets = self.observe(series, resolved)
        splittable = np.nansum(series.values) < MOST_COLLAPSED
        return Encoded(features, np.sqrt(series.values), prior, rate, np.ones(1), offsets.sum(), splittable)

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        return {"intensity": Variable((), parameters[:, 0])}

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        counts = series.values[:, 0]
        return _with_logs(counts, 1), np.nan_to_num(
            counts * np.log(np.maximum(counts, 1)) - counts - gammaln(counts + 1)
        )

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return _with_logs(states["intensity"].ravel(), np.finfo(float).tiny)

    def predictive(self, states: Arrays, resolved: Arrays) -> Predictive:
        means = states["intensity"].reshape(-1, 1)
        return Predictive(
            lambda chosen, _: means[chosen],
            lambda chosen, _, random: draw_poisson(random, means[chosen]),
            lambda chosen, _, values: _Density().cdf(values, means[chosen]),
        )

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return np.sqrt(states["intensity"].reshape(-1, 1))

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(states["intensity"].reshape(-1, 1))

    def free_parameters(self, resolved: Arrays, states: int) -> float:
        return states


def _with_logs(values: np.ndarray, least: float) -> np.ndarray:
    """A count of 0 multiplies its logs away, so they need only be finite."""
    rounded = np.where(values > 1, values.astype(np.float32), values)
    logs = np.log2(np.maximum(rounded, least))
    return np.column_stack([rounded, logs, logs - logs.astype(np.float32)])


# y·log λ − λ cancels badly in float32 for large counts. So the density is taken relative to its peak at λ = y, and both
# logs come in two parts: features and coefficients are each (value, log2 of it, the rest of that log).


@inlined
def log_density(coefficients: Pointer, observation: Pointer) -> Vector:
    count = observation[0]
    log_ratio = (coefficients[1] - observation[1]) + (coefficients[2] - observation[2])
    return where(count == count, fma(count, log_ratio, (count - coefficients[0]) * floats(LOG2E)), 0)


deal_density = log_density


@inlined
def accumulate(statistics: Pointer, observation: Pointer, thread: int) -> None:
    if thread == 0 and observation[0] == observation[0]:
        statistics[0], statistics[1] = statistics[0] + 1, statistics[1] + observation[0]


@inlined
def draw(
    statistics: Pointer,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    k: int,
) -> None:
    log_intensity = draw_log_gamma(priors[SHAPE] + statistics[1], stream, k, 0) - math.log(shared[0] + statistics[0])
    parameters[0] = math.exp(log_intensity)
    _set_coefficients(log_intensity, coefficients)


@inlined
def _set_coefficients(log_intensity: float, coefficients: Pointer) -> None:
    coefficients[0] = math.exp(log_intensity)
    # The log must be that of the rounded intensity, or their errors would not cancel.
    log2_intensity = LOG2E * (math.log(np.float64(coefficients[0])) if coefficients[0] > 1 else log_intensity)
    coefficients[1] = log2_intensity
    coefficients[2] = log2_intensity - coefficients[1]


@inlined
def shared_term(parameters: Pointer, column: int, columns: int, feature_count: int) -> float:
    return parameters[0]


@inlined
def log_marginal(statistics: Pointer, priors: Pointer, shared: Pointer) -> float:
    shape, rate = priors[SHAPE] + statistics[1], shared[0] + statistics[0]
    return (
        math.lgamma(shape) - math.lgamma(priors[SHAPE]) + priors[SHAPE] * math.log(shared[0]) - shape * math.log(rate)
    )


@inlined
def estimate(statistics: Pointer, priors: Pointer, shared: Pointer, coefficients: Pointer) -> None:
    _set_coefficients(math.log((priors[SHAPE] + statistics[1]) / (shared[0] + statistics[0])), coefficients)
