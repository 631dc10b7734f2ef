"""Student-t emissions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln, ndtr, stdtr, stdtrit

from gpuhmm import fields
from gpuhmm.data.covariates import MOST_TERMS
from gpuhmm.data.dataset import Dataset
from gpuhmm.errors import InputError
from gpuhmm.families.distribution import Distribution
from gpuhmm.families.emission import Emission
from gpuhmm.families.family import PerColumn, check_per_column
from gpuhmm.families.location_scale import LocationScale
from gpuhmm.families.normal_prior import NormalFamily
from gpuhmm.priors import Prior
from gpuhmm.variables import Arrays, Variables

DF_PRIOR = {"gamma": [2, 0.1]}  # Juárez and Steel's (2010)


@dataclass(frozen=True, kw_only=True)
class StudentT(NormalFamily):
    """location ~ N(mean, mean_sd²). The scale is `fixed_scale`, or else its square ~ InvGamma(shape, scale).

    `df` is a number, of which 1 is the Cauchy, or a prior on one that the states share. `order` adds that many lags.
    """

    name = "student_t"

    df: float | fields.Form | None = None
    fixed_scale: float | None = None
    mean_sd: PerColumn = None
    order: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        Prior.check("df", DF_PRIOR if self.df is None else self.df, "log")
        if not isinstance(self.df, dict | None):
            fields.number("df", self.df, 0.1, 1000)
        check_per_column("mean_sd", self.mean_sd)
        fields.whole("order", self.order or 0, 0, MOST_TERMS)
        if self.fixed_scale is not None:
            fields.positive("fixed_scale", self.fixed_scale)
            if (self.shape, self.scale, self.resolution) != (NormalFamily.shape, None, None):
                raise InputError(
                    "shape, scale and resolution are for a learned scale, so they can't go with fixed_scale"
                )

    @property
    def parameter_names(self) -> list[str]:
        return [*_Density.parameters, *["coefficient"] * bool(self.order)]

    def emission(self, dataset: Dataset) -> Emission:
        priors = {"df": self.df or DF_PRIOR} | ({"scale": self.fixed_scale} if self.fixed_scale else {})
        return _StudentT(_Density(priors=priors, shared="df"), self, dataset, self.order or 0, self.mean_sd)


class _Density(Distribution):
    parameters = {"location": {"normal": [0, 1]}, "scale": {"gamma": [1, 1]}, "df": DF_PRIOR}

    def log_density(self, y: Any, location: Any, scale: Any, df: Any) -> Any:
        peak = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * (np.log(df) + math.log(math.pi)) - np.log(scale)
        return peak - (df + 1) / 2 * np.log1p((y - location) ** 2 * (1 / scale**2 / df))

    def draw(self, random: np.random.Generator, location: Any, scale: Any, df: Any) -> Any:
        return location + scale * random.standard_t(df)

    def cdf(self, y: Any, location: Any, scale: Any, df: Any) -> Any:
        return stdtr(df, (y - location) / scale)

    def rounding_term(self, density: Any, y: Any, **parameters: Any) -> Any:
        """The same term as the Gaussian has."""
        return -0.5 / parameters["scale"] ** 2


class _StudentT(LocationScale):
    """Degrees of freedom that are fixed stay in the config, and out of the results."""

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        decoded = super().decode(parameters, resolved)
        if "df" in self.fixed:
            del decoded["df"]
        return decoded

    def spreads(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """Half the range that holds 68% of the values, as a standard deviation may not exist."""
        return states["scale"] * stdtrit(np.exp(self._vectors(states, resolved)["df"])[:, None], ndtr(1))

    def _vectors(self, states: Arrays, resolved: Arrays) -> dict[Any, np.ndarray]:
        if "df" in self.fixed:
            states = states | {"df": np.full(states["scale"].shape, (self.distribution.priors or {})["df"], float)}
        return super()._vectors(states, resolved)
