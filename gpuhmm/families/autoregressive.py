"""Vector autoregressive emissions."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpuhmm import fields
from gpuhmm.data.dataset import Dataset
from gpuhmm.errors import InputError
from gpuhmm.families.deviations import Deviations
from gpuhmm.families.emission import Emission
from gpuhmm.families.family import PerColumn, check_per_column
from gpuhmm.families.location_scale import LocationScale, Normal
from gpuhmm.families.normal_prior import NormalFamily
from gpuhmm.families.regression import Regression
from gpuhmm.families.regression_kernels import MAX_FEATURES

ONE_COLUMN = 'lags_of = "deviations" is for one value column'


@dataclass(frozen=True, kw_only=True)
class Autoregressive(NormalFamily):
    """y[t] − mean = c + Σ A[i]·(y[t − i] − mean) + N(0, Σ), for i up to `order`.

    Σ is inverse Wishart, with each variance ~ InvGamma(shape, scale). Given it, c ~ N(0, Σ / mean_weight), and the
    coefficients of column j's lags ~ N(0, Σ / lag_weight[j]).

    With `lags_of="deviations"` it has Hamilton's form, in which each value is taken less its own state's mean, which
    is N(mean, mean_sd²). The states then share the coefficients and the sd, unless `shared` names just one of them, or
    "none".
    """

    name = "autoregressive"
    order: int = 1
    mean_weight: float | None = None
    lag_weight: PerColumn = None
    lags_of: str | None = None
    mean_sd: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        fields.whole("order", self.order, 1, MAX_FEATURES - 1)
        check_per_column("lag_weight", self.lag_weight)
        if self.mean_weight is not None:
            fields.positive("mean_weight", self.mean_weight)
        fields.choice("lags_of", self.lags_of or "values", ("values", "deviations"))
        for key in ("covariate", "season", "vary", "mean_weight", "lag_weight") if self.earlier_states else ():
            if getattr(self, key):
                raise InputError(f'lags_of = "deviations" can\'t go with {key}')
        if self.mean_sd is not None and fields.positive("mean_sd", self.mean_sd) and not self.earlier_states:
            raise InputError('an autoregression takes mean_sd only with lags_of = "deviations"; give mean_weight')
        if self.earlier_states and isinstance(self.scale, Mapping):
            raise InputError('lags_of = "deviations" can\'t go with a learned scale')
        if self.has_terms and (self.mean_weight is not None or self.lag_weight is not None):
            raise InputError(
                "covariates, a season, shared parameters and varying spreads can't go with mean_weight or lag_weight"
            )

    @property
    def earlier_states(self) -> int:
        return self.order * (self.lags_of == "deviations")

    @property
    def is_joint(self) -> bool:
        return not self.has_terms

    @property
    def parameter_names(self) -> list[str]:
        return ["sd", "coefficient", "none"] if self.earlier_states else [*Normal.parameters, "coefficient"]

    def prior_keys(self) -> list[str]:
        return [key for key in super().prior_keys() if key != "mean_sd"]

    def beside_others(self, dataset: Dataset) -> Emission:
        if self.earlier_states:
            raise InputError(ONE_COLUMN)
        return LocationScale(Normal(), self, dataset, self.order)

    def emission(self, dataset: Dataset) -> Emission:
        if self.earlier_states and len(dataset.columns) > 1:
            raise InputError(ONE_COLUMN)
        if self.earlier_states:
            return Deviations(self, self.order, self.mean_sd)
        if self.has_terms:
            return self.beside_others(dataset)
        return Regression(self, len(dataset.columns), self.mean_weight, None, self.order, self.lag_weight)
