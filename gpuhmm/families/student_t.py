"""Student-t emissions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpuhmm import fields
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.elementary import LOG2E, log2
from gpuhmm.device.intrinsics.philox import Stream
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.intrinsics.vectors import Vector, fma, where
from gpuhmm.device.variates import draw_log_gamma
from gpuhmm.errors import InputError
from gpuhmm.families import gaussian, scaling
from gpuhmm.families.assembly import Part
from gpuhmm.families.family import Arrays, Encoded, Noise, Variable, by_column, require_one_column
from gpuhmm.families.normal_prior import (
    NORMAL_FIELDS,
    ROUNDING,
    NormalFamily,
    draw_mean,
    draw_precision,
    normal_signature,
    standard_coefficients,
)

DF, FIXED_PRECISION, PRIOR_FIELDS = range(NORMAL_FIELDS, NORMAL_FIELDS + 3)  # the precision is 0 where it is learned
MEAN_REACH = 1.5  # spreads; narrow, since with no moves a state is born only by a draw from the prior
MAX_DF = 1000  # the float32 density's error grows with df


@dataclass(frozen=True, kw_only=True)
class StudentT(NormalFamily):
    """location ~ N(mean, mean_sd²). The scale is `fixed_scale`, or else its square ~ InvGamma(shape, scale).

    df = 1 is the Cauchy.
    """

    name = "student_t"
    df: float = 4.0
    fixed_scale: float | None = None
    mean_sd: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.number("df", self.df, 0.1, MAX_DF)
        if self.mean_sd is not None:
            fields.positive("mean_sd", self.mean_sd)
        if self.fixed_scale is not None:
            fields.positive("fixed_scale", self.fixed_scale)
            if (self.shape, self.scale, self.resolution) != (NormalFamily.shape, None, None):
                raise InputError(
                    "shape, scale and resolution are for a learned scale, so they can't go with fixed_scale"
                )

    def parts(self, dataset: Dataset) -> list[Part]:
        require_one_column(self, dataset)
        return [Part(__name__, 1, 1, PRIOR_FIELDS, 2, 4, 4)]

    def encode(self, series: Dataset, ordered: bool) -> Encoded:
        scales = self.measure(series.values, ordered, self.fixed_scale)
        if self.fixed_scale:
            scales = scales._replace(resolution=np.zeros(1))
        prior = self.normal_prior(scales, None, self.mean_sd or MEAN_REACH * scales.spread[0])
        precision = (scales.spread[0] / self.fixed_scale) ** 2 if self.fixed_scale else 0.0
        features, offset = self.observe(series, prior.values)
        return Encoded(
            features=features,
            positions=features,
            prior=np.append(prior.table, [[self.df, precision]], axis=1),
            shared=prior.shared,
            parameters=np.array([0, precision or 1]),
            log_offset=offset,
            resolved=prior.resolved,
            collapsible=False,
        )

    def decode(self, parameters: np.ndarray, resolved: Mapping[str, np.ndarray]) -> dict[str, Variable]:
        location, precision, spread = parameters[:, :1], parameters[:, 1:], resolved["spread"]
        return by_column(location=resolved["centre"] + spread * location, scale=spread / np.sqrt(precision))

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, float]:
        standard = scaling.standardise(series.values, resolved["centre"], resolved["spread"])
        beside_normal = math.lgamma((self.df + 1) / 2) - math.lgamma(self.df / 2) - 0.5 * math.log(self.df / 2)
        return standard, scaling.log_offset(standard, resolved["spread"]) + (~np.isnan(standard)).sum() * beside_normal

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        own = standard_coefficients(states["location"], states["scale"], resolved, 1 / self.df)[:, 0]
        return np.column_stack([own, np.full(len(own), 0.5 * (self.df + 1))])

    def signature(self, states: Arrays, occupancy: np.ndarray) -> np.ndarray:
        return normal_signature(states["location"], states["scale"], occupancy)

    def free_parameters(self, resolved: Arrays) -> float:
        return 1 if self.fixed_scale else 2

    def level_terms(self, states: Arrays) -> np.ndarray:
        return states["location"][..., None]

    def noise(self, states: Arrays, resolved: Arrays) -> Noise:
        return lambda means, chosen, random: means + states["scale"][chosen] * random.standard_t(self.df, means.shape)


# A state has the parameters (location, precision), the coefficients (slope, intercept, peak, power) and the statistics
# (count, and sums of w, w·y and w·y²), where each point's weight w is drawn afresh and makes it Gaussian.


@inlined
def log_density(coefficients: Pointer, observation: Pointer) -> Vector:
    value = observation[0]
    distance = fma(value, coefficients[0], coefficients[1])
    density = coefficients[2] - coefficients[3] * log2(fma(distance, distance, 1))
    return where(value == value, density, 0)


@inlined
def accumulate(
    statistics: Pointer,
    observation: Pointer,
    parameters: Pointer,
    priors: Pointer,
    stream: Stream,
    position: int,
    thread: int,
) -> None:
    value = np.float64(observation[0])
    if thread == 0 and value == value:
        rate = 0.5 * (priors[DF] + parameters[1] * (value - parameters[0]) ** 2)
        weight = math.exp(draw_log_gamma(0.5 * (priors[DF] + 1), stream, position, 0)) / rate
        statistics[0] += 1
        statistics[1] += weight
        statistics[2] += weight * value
        statistics[3] += weight * value * value


@jitted
def draw(
    statistics: Pointer,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    coefficients: Pointer,
    stream: Stream,
    k: int,
) -> None:
    precision = priors[FIXED_PRECISION]
    if precision == 0:
        precision = draw_precision(
            statistics[0], statistics[1], statistics[2], statistics[3], parameters[0], priors, shared[0], stream, k, 0
        )
    location = draw_mean(statistics[1], statistics[2], precision, priors, stream, k, 0)
    parameters[0], parameters[1] = location, precision
    slope = math.sqrt(precision / priors[DF])
    coefficients[0], coefficients[1], coefficients[3] = slope, -slope * location, 0.5 * (priors[DF] + 1)
    coefficients[2] = 0.5 * LOG2E * (math.log(precision) - priors[ROUNDING] * precision)


draw_shared = gaussian.draw_shared
