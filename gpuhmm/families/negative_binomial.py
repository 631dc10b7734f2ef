"""Negative binomial emissions."""

from typing import Any

import numpy as np
from scipy.special import betainc, gammaln

from gpuhmm.families.distribution import Distribution
from gpuhmm.families.supports import Sample, count_prior, draw_poisson


class NegativeBinomial(Distribution):
    """Counts whose variance is mean + dispersion·mean². A dispersion near 0 is the Poisson."""

    name, support = "negative_binomial", "counts"
    parameters = {"mean": {"gamma": [1, 1]}, "dispersion": {"gamma": [1, 0.5]}}

    def scaled_priors(self, sample: Sample) -> dict[str, Any]:
        return {"mean": {"gamma": count_prior(sample.values)}}

    def log_density(self, y: Any, mean: Any, dispersion: Any) -> Any:
        size = 1 / dispersion
        some = np.maximum(y, 1)  # gammaln is quicker from 1 up
        rising = np.where(y > 0, gammaln(some + size) - gammaln(size) + y * np.log(dispersion), 0)
        rising = np.where(size > 1e8 + 1e5 * y, y * (y - 1) / 2 * dispersion, rising)  # where that would cancel badly
        return rising - gammaln(y + 1) + y * np.log(mean) - (y + size) * np.log1p(mean * dispersion)

    def draw(self, random: np.random.Generator, mean: Any, dispersion: Any) -> Any:
        return draw_poisson(random, random.gamma(1 / dispersion, mean * dispersion))

    def cdf(self, y: Any, mean: Any, dispersion: Any) -> Any:
        return np.where(y < 0, 0, 1 - betainc(np.floor(y) + 1, 1 / dispersion, 1 / (1 + 1 / (mean * dispersion))))

    def moments(self, mean: Any, dispersion: Any) -> dict[str, Any]:
        return {"mean": mean, "sd": np.sqrt(mean * (1 + dispersion * mean))}
