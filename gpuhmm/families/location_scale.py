"""A density with a location and a scale, under the Gaussian's priors and on standardised values."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtr

from gpuhmm.backends.metropolis.priors import GAMMA, NORMAL
from gpuhmm.data.dataset import Dataset
from gpuhmm.device.hyperprior import FIRST_FIELD, SHAPE, SHARED_SHAPE
from gpuhmm.families import normal_prior, scaling
from gpuhmm.families.distribution import Distribution
from gpuhmm.families.family import PerColumn
from gpuhmm.families.metropolis.emission import ROUNDING, Metropolis, Priors
from gpuhmm.families.normal_prior import MEAN, MEAN_PRECISION, MEAN_REACH, NormalFamily, normal_signature, prior_table
from gpuhmm.priors import Prior
from gpuhmm.variables import Arrays, Variables


class Normal(Distribution):
    parameters = {"mean": {"normal": [0, 1]}, "sd": {"gamma": [1, 1]}}

    def log_density(self, y: Any, mean: Any, sd: Any) -> Any:
        return -0.5 * ((y - mean) / sd) ** 2 - (np.log(sd) + 0.5 * math.log(2 * math.pi))

    def cdf(self, y: Any, mean: Any, sd: Any) -> Any:
        return ndtr((y - mean) / sd)

    def draw(self, random: np.random.Generator, mean: Any, sd: Any) -> Any:
        return random.normal(mean, sd)


class MeasuredNormal(Normal):
    """With each value's known standard error."""

    def log_density(self, y: Any, mean: Any, sd: Any, known: Any = 0) -> Any:
        variance = sd**2 + known**2
        return -0.5 * ((y - mean) ** 2 / variance + np.log(variance) + math.log(2 * math.pi))

    def cdf(self, y: Any, mean: Any, sd: Any, known: Any = 0) -> Any:
        return super().cdf(y, mean, np.hypot(sd, known))

    def draw(self, random: np.random.Generator, mean: Any, sd: Any, known: Any = 0) -> Any:
        return super().draw(random, mean, np.hypot(sd, known))


class LocationScale(Metropolis):
    """The density's first two parameters are those, and a scale that its `priors` fix is in the data's units."""

    family: NormalFamily

    def __init__(
        self,
        distribution: Distribution,
        family: NormalFamily,
        dataset: Dataset,
        order: int = 0,
        mean_sd: PerColumn = None,
    ) -> None:
        super().__init__(distribution, family, dataset, order)
        self._mean_sd = mean_sd
        self._scale = list(self.links)[1]
        self._fixed_scale = (distribution.priors or {}).get(self._scale)

    def _resolve_named(
        self, series: Dataset, regressors: np.ndarray, exposures: np.ndarray, seen: np.ndarray, ordered: bool
    ) -> tuple[Variables, float]:
        scales = self.family.measure(series.values, ordered or self.lags > 0, self._fixed_scale)
        scales = scaling.beside(scales, series.values[seen, 0], regressors, ordered)
        scales = scales._replace(resolution=scales.resolution * (not self._fixed_scale))
        return self.family.resolve(scales, None, self._mean_sd or MEAN_REACH * scales.spread[0]), 1.0

    def _priors(self, resolved: Arrays) -> Priors:
        [row], [scale] = prior_table(resolved)
        of: dict[str, Any] = self.distribution.given_priors()
        of[self.first] = Prior("identity", NORMAL, row[MEAN], row[MEAN_PRECISION] ** -0.5)
        if self._fixed_scale:
            of[self._scale] = math.log(self._fixed_scale / resolved["spread"].item())
        else:
            of[self._scale] = Prior("log", GAMMA, row[SHAPE], 0 if row[SHARED_SHAPE] else scale, -2)
        return Priors(of | {ROUNDING: row[normal_prior.ROUNDING]}, tuple(row[:FIRST_FIELD]), scale)

    def _units(self, resolved: Arrays) -> tuple[np.ndarray, np.ndarray]:
        return resolved["centre"], resolved["spread"]

    def _in_units(self, named: Arrays, centre: np.ndarray, spread: np.ndarray) -> Arrays:
        return named | {self.first: centre + spread * named[self.first], self._scale: spread * named[self._scale]}

    def widths(self, parameters: np.ndarray) -> np.ndarray:
        return np.exp(parameters[:, self.keys.index(self._scale)])

    def signature(self, states: Arrays, resolved: Arrays, occupancy: np.ndarray) -> np.ndarray:
        scale, vectors = states[self._scale], self._vectors(states, resolved)
        usual = np.exp(np.average(vectors[self._scale], weights=occupancy))
        slopes = [vectors[key] / usual for key in self.keys[: self.separate] if isinstance(key, int)]
        return np.column_stack([normal_signature(states[self.first], scale, occupancy), *slopes])
