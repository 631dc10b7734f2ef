"""Poisson emissions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from gpuhmm import fields
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import FIRST_FIELD, SHAPE, SHARED_RATE, SHARED_SHAPE, draw_shared_rate
from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.elementary import LOG2E
from gpuhmm.device.intrinsics.philox import Stream
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.intrinsics.vectors import Vector, floats, fma, where
from gpuhmm.device.variates import draw_log_gamma
from gpuhmm.errors import InputError
from gpuhmm.families.assembly import Part
from gpuhmm.families.family import (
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

    def parts(self, dataset: Dataset) -> list[Part]:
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
        return [Part(__name__, 1, 3, FIRST_FIELD, 1, 3, 2)]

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
def log_density(coefficients: Pointer, observation: Pointer) -> Vector:
    count = observation[0]
    log_ratio = (coefficients[1] - observation[1]) + (coefficients[2] - observation[2])
    return where(count == count, fma(count, log_ratio, (count - coefficients[0]) * floats(LOG2E)), 0)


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
def draw_shared(
    priors: Pointer, shared: Pointer, parameters: Pointer, stride: int, occupied: int, stream: Stream
) -> None:
    if priors[SHARED_SHAPE] > 0:
        rate = priors[SHARED_RATE]
        for k in range(occupied):
            rate += parameters[k * stride]
        shared[0] = draw_shared_rate(priors, rate, occupied, stream, 0)


@inlined
def log_marginal(statistics: Pointer, priors: Pointer, shared: Pointer) -> float:
    shape, rate = priors[SHAPE] + statistics[1], shared[0] + statistics[0]
    return (
        math.lgamma(shape) - math.lgamma(priors[SHAPE]) + priors[SHAPE] * math.log(shared[0]) - shape * math.log(rate)
    )


@inlined
def estimate(statistics: Pointer, priors: Pointer, shared: Pointer, coefficients: Pointer) -> None:
    _set_coefficients(math.log((priors[SHAPE] + statistics[1]) / (shared[0] + statistics[0])), coefficients)
