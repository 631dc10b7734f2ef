"""Gamma emissions."""

from typing import Any

import numpy as np
from scipy.special import gammainc, gammaln

from gpuhmm.families.distribution import Distribution
from gpuhmm.families.supports import Sample


class Gamma(Distribution):
    """Positive values whose variance is mean² / shape."""

    support = "positive"
    parameters = {"mean": {"lognormal": [0, 3]}, "shape": {"gamma": [1, 0.1]}}

    def scaled_priors(self, sample: Sample) -> dict[str, Any]:
        return {"mean": {"lognormal": [sample.centre, sample.reach]}, "shape": sample.precision_prior}

    def log_density(self, y: Any, mean: Any, shape: Any) -> Any:
        return shape * (np.log(shape) - np.log(mean)) - gammaln(shape) + (shape - 1) * np.log(y) - y * (shape / mean)

    def draw(self, random: np.random.Generator, mean: Any, shape: Any) -> Any:
        return random.gamma(shape, mean / shape)

    def cdf(self, y: Any, mean: Any, shape: Any) -> Any:
        return gammainc(shape, np.maximum(y, 0) * shape / mean)

    def moments(self, mean: Any, shape: Any) -> dict[str, Any]:
        return {"mean": mean, "sd": mean / np.sqrt(shape)}
