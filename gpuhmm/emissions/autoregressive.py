"""Vector autoregressive emissions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.layout import Specialisation
from gpuhmm.data.dataset import Dataset, Series
from gpuhmm.emissions import regression, scaling
from gpuhmm.emissions.family import Encoded, PerColumn, Variable, by_column, check_per_column, per_column
from gpuhmm.emissions.normal_prior import NormalFamily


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

    def specialise(self, dataset: Dataset) -> Specialisation:
        return regression.specialise(dataset, self.order)

    def encode(self, series: Series, dataset: Dataset, ordered: bool) -> Encoded:
        scales = scaling.measure(series.values, ordered=True)
        # By default a coefficient's standard deviation is about 1.
        lag_weight = per_column("lag_weight", self.lag_weight, scales.noise**2, len(dataset.columns))
        prior = self.normal_prior(scales, self.mean_weight, None)
        encoded = regression.encode(series, scales, prior, self.order, lag_weight)
        return replace(encoded, resolved=encoded.resolved | by_column(lag_weight=lag_weight))

    def decode(self, parameters: np.ndarray, resolved: Mapping[str, np.ndarray]) -> dict[str, Variable]:
        return regression.decode(parameters, resolved, self.order)
