"""Poisson emissions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from gpuhmm import fields
from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.elementary import LOG2E
from gpuhmm.backends.cpu.emissions import FIRST_OWN, SHAPE
from gpuhmm.backends.cpu.pointers import Pointer, State
from gpuhmm.backends.cpu.random import Stream, log_gamma
from gpuhmm.backends.cpu.vectors import Vector, fma, where
from gpuhmm.backends.layout import Specialisation
from gpuhmm.data.dataset import Dataset
from gpuhmm.emissions.family import (
    Arrays,
    Encoded,
    Family,
    Noise,
    Variable,
    by_column,
    check_shared,
    require_one_column,
    shared_prior,
)
from gpuhmm.errors import InputError

MAX_COUNT = 1e10  # float32 rounds such a count by a two-hundredth of its standard deviation
MOST_COLLAPSED = 1e11  # the marginal likelihood of a larger total is rounded by over a thousandth of a nat


@dataclass(frozen=True, kw_only=True)
class Poisson(Family):
    """intensity ~ Gamma(shape, rate). `rate` may be {"gamma": [shape, rate]}, to learn it."""

    name = "poisson"
    shape: float | None = None
    rate: float | fields.Form | None = None

    def __post_init__(self) -> None:
        if self.shape is not None:
            fields.number("shape", self.shape, 1e-6)
        check_shared("rate", self.rate)

    def specialise(self, dataset: Dataset) -> Specialisation:
        require_one_column(self, dataset)
        counts = dataset.values[:, 0]
        if len(
            wrong := np.flatnonzero(
                ((counts < 0) | (counts > np.floor(counts)) | (counts > MAX_COUNT)) & np.isfinite(counts)
            )
        ):
            raise InputError(
                f"{dataset.locate(wrong[0])}: {counts[wrong[0]]:g} is not a count; "
                f"the poisson family takes whole numbers from 0 to {MAX_COUNT:g}"
            )
        return Specialisation(__name__, "poisson", 1, 3, FIRST_OWN, 1, 3, 2)

    def encode(self, series: Dataset, ordered: bool) -> Encoded:
        counts = series.values[:, 0]
        seen = counts[~np.isnan(counts)]
        # The default prior has the mean of the count that an event falls in, which covers bursts however rare. A shape
        # under 1 would pile its mass near 0, and make twin states there.
        least, level = (0.2, seen.mean()) if self.first_defaults else (1, seen @ seen / (seen.sum() or 1))
        shape = np.array([self.shape or np.clip(seen.mean() ** 2 / (seen.var() or 1), least, 2)], float)
        rate, rate_shape, rate_rate = shared_prior("rate", self.rate, shape / max(level, 1), 1)
        resolved = by_column(rate_shape=rate_shape, rate_rate=rate_rate) if rate_shape.any() else by_column(rate=rate)
        features, offset = self.observe(series, {})
        return Encoded(
            features=features,
            positions=np.sqrt(series.values),
            prior=np.column_stack([shape, rate_shape, rate_rate]),
            shared=rate,
            parameters=np.ones(1),
            log_offset=offset,
            resolved=resolved | by_column(shape=shape),
            collapsible=seen.sum() < MOST_COLLAPSED,
        )

    def decode(self, parameters: np.ndarray, resolved: Mapping[str, np.ndarray]) -> dict[str, Variable]:
        return {"intensity": Variable((), parameters[:, 0])}

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, float]:
        counts = series.values[:, 0]
        seen = counts[~np.isnan(counts)]
        return _with_logs(counts, 1), float(np.sum(seen * np.log(np.maximum(seen, 1)) - seen - gammaln(seen + 1)))

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return _with_logs(states["intensity"], np.finfo(float).tiny)

    def signature(self, states: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return 2 * np.sqrt(states["intensity"][:, None])

    def free_parameters(self, resolved: Arrays) -> float:
        return 1

    def level_terms(self, states: Arrays) -> np.ndarray:
        return states["intensity"][:, None, None]

    def noise(self, states: Arrays, resolved: Arrays) -> Noise:
        return lambda means, chosen, random: random.poisson(np.minimum(means, 1e18)).astype(float)  # NumPy's limit


def _with_logs(values: np.ndarray, least: float) -> np.ndarray:
    """A count of 0 multiplies its logs away, so they need only be finite."""
    rounded = np.where(values > 1, values.astype(np.float32), values)
    logs = np.log2(np.maximum(rounded, least))
    return np.column_stack([rounded, logs, logs - logs.astype(np.float32)])


# y·log λ − λ cancels badly in float32 for large counts. So the density is taken relative to its peak at λ = y, and both
# logs come in two parts: features and coefficients are each (value, log2 of it, the rest of that log).


@inlined
def log_density(state: State, coefficients: Pointer, observation: Pointer) -> Vector:
    count = observation[0]
    log_ratio = (coefficients[1] - observation[1]) + (coefficients[2] - observation[2])
    return where(count == count, fma(count, log_ratio, (count - coefficients[0]) * LOG2E), 0)


@inlined
def accumulate(
    state: State,
    statistics: Pointer,
    observation: Pointer,
    parameters: Pointer,
    prior: Pointer,
    stream: Stream,
    position: int,
) -> None:
    if observation[0] == observation[0]:
        statistics[0] += 1
        statistics[1] += observation[0]


@jitted
def draw(
    state: State,
    statistics: Pointer,
    prior: Pointer,
    shared: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    k: int,
) -> None:
    log_intensity = log_gamma(prior[SHAPE] + statistics[1], stream, k, 0) - math.log(shared[0] + statistics[0])
    _set_intensity(log_intensity, parameters, coefficients)


@inlined
def _set_intensity(log_intensity: float, parameters: Pointer, coefficients: Pointer) -> None:
    parameters[0] = math.exp(log_intensity)
    coefficients[0] = parameters[0]
    # The log must be that of the rounded intensity, or their errors would not cancel.
    log2_intensity = LOG2E * (math.log(np.float64(coefficients[0])) if coefficients[0] > 1 else log_intensity)
    coefficients[1] = log2_intensity
    coefficients[2] = log2_intensity - coefficients[1]


@inlined
def shared_term(state: State, parameters: Pointer, column: int) -> float:
    return parameters[0]


@jitted
def log_marginal(state: State, statistics: Pointer, prior: Pointer, shared: Pointer, work: Pointer) -> float:
    shape, rate = prior[SHAPE] + statistics[1], shared[0] + statistics[0]
    return math.lgamma(shape) - math.lgamma(prior[SHAPE]) + prior[SHAPE] * math.log(shared[0]) - shape * math.log(rate)


@inlined
def estimate(
    state: State, statistics: Pointer, prior: Pointer, shared: Pointer, work: Pointer, coefficients: Pointer
) -> None:
    _set_intensity(math.log((prior[SHAPE] + statistics[1]) / (shared[0] + statistics[0])), work, coefficients)
