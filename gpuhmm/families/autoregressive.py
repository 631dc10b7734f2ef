"""Vector autoregressive emissions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from gpuhmm import fields
from gpuhmm.data.dataset import Dataset
from gpuhmm.families import regression
from gpuhmm.families.assembly import Part
from gpuhmm.families.family import Arrays, Encoded, Noise, PerColumn, Variable, by_column, check_per_column, per_column
from gpuhmm.families.normal_prior import NormalFamily, normal_signature


@dataclass(frozen=True, kw_only=True)
class Autoregressive(NormalFamily):
    """y[t] − mean = c + Σ A[i]·(y[t − i] − mean) + N(0, Σ), for i up to `order`.

    Σ is inverse Wishart, with each variance ~ InvGamma(shape, scale). Given it, c ~ N(0, Σ / mean_weight), and the
    coefficients of column j's lags ~ N(0, Σ / lag_weight[j]).
    """

    name = "autoregressive"
    order: int = 1
    mean_weight: float | None = None
    lag_weight: PerColumn = None

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.whole("order", self.order, 1, regression.MAX_FEATURES - 1)
        check_per_column("lag_weight", self.lag_weight)
        if self.mean_weight is not None:
            fields.positive("mean_weight", self.mean_weight)

    def parts(self, dataset: Dataset) -> list[Part]:
        return [regression.part(dataset, self.order)]

    def encode(self, series: Dataset, ordered: bool) -> Encoded:
        scales = self.measure(series.values, ordered=True)
        # By default a coefficient's standard deviation is about 1.
        lag_weight = per_column("lag_weight", self.lag_weight, scales.noise**2, len(series.columns))
        prior = self.normal_prior(scales, self.mean_weight, None)
        encoded = regression.encode(series, scales, prior, self.order, lag_weight)
        return replace(encoded, resolved=encoded.resolved | by_column(lag_weight=lag_weight))

    def decode(self, parameters: np.ndarray, resolved: Mapping[str, np.ndarray]) -> dict[str, Variable]:
        return regression.decode(parameters, resolved, self.order)

    @property
    def lags(self) -> int:
        return self.order

    def observe(self, series: Dataset, resolved: Arrays) -> tuple[np.ndarray, float]:
        return regression.observe(series, resolved, self.order)

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return regression.coefficients(self.level_terms(states), states["covariance"], resolved)

    def signature(self, states: Arrays, occupancy: np.ndarray) -> np.ndarray:
        """The level is the prediction at the series' usual values, since a constant trades off against the lags."""
        sd, lags = states["sd"], states["coefficient"]
        usual = np.exp(occupancy @ np.log(sd) / occupancy.sum())
        mean_lags, mean_constant = (np.average(own, 0, occupancy) for own in (lags.sum(axis=1), states["constant"]))
        centre = np.linalg.lstsq(np.eye(len(usual)) - mean_lags, mean_constant)[0]
        level = states["constant"] + lags.sum(axis=1) @ centre
        scaled = (lags * usual / usual[:, None]).reshape(len(sd), -1)
        return np.hstack([normal_signature(level, sd, occupancy), scaled, regression.correlations(states)])

    def free_parameters(self, resolved: Arrays) -> float:
        columns = len(resolved["centre"])
        return columns * (columns + 3) / 2 + self.order * columns**2

    def level_terms(self, states: Arrays) -> np.ndarray:
        return np.dstack([states["constant"], *states["coefficient"].swapaxes(0, 1)])

    def noise(self, states: Arrays, resolved: Arrays) -> Noise:
        return regression.noise(states["covariance"])
