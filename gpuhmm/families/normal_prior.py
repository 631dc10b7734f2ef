"""The prior on a mean and a variance for each column, which the continuous families share."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gpuhmm import fields
from gpuhmm.device.hyperprior import FIRST_FIELD, SHAPE
from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.families.emission import Arrays, Variable, by_column
from gpuhmm.families.family import (
    LEAST_SHAPE,
    TERM_KEYS,
    Family,
    PerColumn,
    check_per_column,
    check_shared,
    per_column,
    shared_prior,
)
from gpuhmm.families.scaling import Scales, measure

# The mean's prior has a weight or a precision, and the other is 0. ROUNDING is the variance of a rounding error.
MEAN, MEAN_WEIGHT, MEAN_PRECISION, ROUNDING, NORMAL_FIELDS = range(FIRST_FIELD, FIRST_FIELD + 5)
# The default prior's standard deviation for a state's mean, in spreads. A wide prior makes a needless state dear, and
# the moves find new states from the data, not by drawing them from it.
MEAN_REACH = 8


class NormalPrior(NamedTuple):
    table: np.ndarray  # [column, field], in standard units
    shared: np.ndarray
    resolved: dict[str, Variable]

    @property
    def values(self) -> Arrays:
        return {name: values for name, (_, values) in self.resolved.items()}


@dataclass(frozen=True, kw_only=True)
class NormalFamily(Family):
    mean: PerColumn = None
    shape: float = 2.0
    scale: PerColumn | fields.Form = None
    resolution: PerColumn = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_per_column("mean", self.mean, -fields.MOST)
        fields.number("shape", self.shape, LEAST_SHAPE)
        check_shared("scale", self.scale)
        check_per_column("resolution", self.resolution, 0)

    def of_column(self, place: int, columns: int) -> Self:
        lists = {key: value for key, value in self.describe().items() if isinstance(value, list | tuple)}
        numbers = {key: per_column(key, value, None, columns) for key, value in lists.items() if key not in TERM_KEYS}
        return replace(self, **{key: values[place].item() for key, values in numbers.items()})

    def measure(self, values: np.ndarray, ordered: bool, otherwise: float | None = None) -> Scales:
        """`otherwise` is a state's standard deviation, where no `scale` tells it."""
        scale = shared_prior("scale", self.scale, (otherwise or 0) ** 2, values.shape[1])[0]
        return measure(values, ordered, np.sqrt(scale), by_digits=not self.first_defaults)

    def normal_prior(self, scales: Scales, mean_weight: PerColumn, mean_sd: PerColumn) -> NormalPrior:
        """With no `mean_sd` the mean's prior is the conjugate one."""
        columns, unit = len(scales.centre), scales.spread**2
        mean = per_column("mean", self.mean, scales.centre, columns)
        scale, scale_shape, scale_rate = shared_prior("scale", self.scale, scales.noise**2 * self.shape / 2, columns)
        resolution = per_column("resolution", self.resolution, scales.resolution if self.scale is None else 0, columns)
        weight = precision = np.zeros(columns)
        if mean_sd is None:
            weight = per_column("mean_weight", mean_weight, scales.noise**2 / unit / MEAN_REACH**2, columns)
            width = by_column(mean_weight=weight)
        else:
            width = by_column(mean_sd=per_column("mean_sd", mean_sd, None, columns))
            precision = unit / width["mean_sd"].values ** 2
        shape = np.full(columns, float(self.shape))
        own = (mean - scales.centre) / scales.spread, weight, precision, resolution**2 / 12 / unit
        learned = (
            by_column(scale_shape=scale_shape, scale_rate=scale_rate) if scale_shape.any() else by_column(scale=scale)
        )
        resolved = by_column(mean=mean, shape=shape, resolution=resolution, centre=scales.centre, spread=scales.spread)
        table = np.column_stack([shape, scale_shape, scale_rate * unit, *own])
        return NormalPrior(table, scale / unit, resolved | width | learned)


def normal_signature(mean: np.ndarray, sd: np.ndarray, occupancy: np.ndarray) -> np.ndarray:
    log_sd = np.log(sd)
    return np.hstack([(mean - mean[0]) / np.exp(occupancy @ log_sd / occupancy.sum()), math.sqrt(2) * log_sd])


@inlined
def mean_weight(prior: Pointer, scale: float) -> float:
    """The conjugate prior's, or else that of a conjugate prior that is like the independent one."""
    return prior[MEAN_WEIGHT] + prior[MEAN_PRECISION] * scale / prior[SHAPE]


@inlined
def log_mean_prior(prior: Pointer, mean: float) -> float:
    """The independent one, less the normal density's constant."""
    return 0.5 * (math.log(prior[MEAN_PRECISION]) - prior[MEAN_PRECISION] * (mean - prior[MEAN]) ** 2)
