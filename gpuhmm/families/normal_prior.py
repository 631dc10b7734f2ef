"""The prior on a mean and a variance for each column, which the continuous families share."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpuhmm import fields
from gpuhmm.device.hyperprior import FIRST_FIELD, SHAPE
from gpuhmm.device.intrinsics import Pointer, inlined
from gpuhmm.families import family
from gpuhmm.families.family import TERM_KEYS
from gpuhmm.families.scaling import FINEST, FINEST_AMONG_MEMBERS, Scales, measure
from gpuhmm.priors import LEAST_SHAPE
from gpuhmm.variables import Arrays, Variables, by_column, values_of

# The mean's prior has a weight or a precision, and the other is 0. ROUNDING is the variance of a rounding error.
MEAN, MEAN_WEIGHT, MEAN_PRECISION, ROUNDING, NORMAL_FIELDS = range(FIRST_FIELD, FIRST_FIELD + 5)
# The default prior's standard deviation for a state's mean, in spreads. A wide prior makes a needless state dear, and
# the proposals find new states from the data, not by drawing them from it.
MEAN_REACH = 8


@dataclass(frozen=True, kw_only=True)
class NormalFamily(family.Family):
    mean: family.PerColumn = None
    shape: float = 2.0
    scale: family.PerColumn | fields.Form = None
    resolution: family.PerColumn = None

    def __post_init__(self) -> None:
        super().__post_init__()
        family.check_per_column("mean", self.mean, -fields.MOST)
        fields.number("shape", self.shape, LEAST_SHAPE)
        family.check_shared("scale", self.scale)
        family.check_per_column("resolution", self.resolution, 0)

    def of_column(self, place: int, columns: int) -> Self:
        lists = {key: value for key, value in self.describe().items() if isinstance(value, list | tuple)}
        numbers = {
            key: family.per_column(key, value, None, columns) for key, value in lists.items() if key not in TERM_KEYS
        }
        return replace(self, **{key: values[place].item() for key, values in numbers.items()})

    def measure(self, values: np.ndarray, ordered: bool, otherwise: float | None = None) -> Scales:
        """`otherwise` is a state's standard deviation, where no `scale` tells it."""
        given = family.resolve_shared("scale", self.scale, (otherwise or 0) ** 2, values.shape[1])
        scale = family.shared_prior("scale", values_of(given))[0]
        return measure(values, ordered, np.sqrt(scale), FINEST_AMONG_MEMBERS if "level" in self.vary else FINEST)

    def resolve(self, scales: Scales, mean_weight: family.PerColumn, mean_sd: family.PerColumn) -> Variables:
        """Each column's priors in the data's units. With no `mean_sd` the mean's prior is the conjugate one."""
        count = len(scales.centre)
        resolved = by_column(
            mean=family.per_column("mean", self.mean, scales.centre, count),
            shape=np.full(count, float(self.shape)),
            resolution=family.per_column(
                "resolution", self.resolution, scales.resolution if self.scale is None else 0, count
            ),
            centre=scales.centre,
            spread=scales.spread,
        )
        if mean_sd is None:
            usual = scales.noise**2 / scales.spread**2 / MEAN_REACH**2
            resolved |= by_column(mean_weight=family.per_column("mean_weight", mean_weight, usual, count))
        else:
            resolved |= by_column(mean_sd=family.per_column("mean_sd", mean_sd, None, count))
        return resolved | family.resolve_shared("scale", self.scale, scales.noise**2 * self.shape / 2, count)


def prior_table(resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """[column, field] in standard units, and the first value of each column's scale."""
    unit = resolved["spread"] ** 2
    scale, scale_shape, scale_rate = family.shared_prior("scale", resolved)
    weight, sd = (np.nan_to_num(resolved.get(name, 0 * unit)) for name in ("mean_weight", "mean_sd"))
    precision = np.divide(unit, sd**2, out=0 * unit, where=sd > 0)
    mean = (resolved["mean"] - resolved["centre"]) / resolved["spread"]
    rounding = resolved["resolution"] ** 2 / 12 / unit
    table = np.column_stack([resolved["shape"], scale_shape, scale_rate * unit, mean, weight, precision, rounding])
    return table, scale / unit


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
