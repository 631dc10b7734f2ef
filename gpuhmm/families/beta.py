"""Beta emissions."""

from typing import Any

import numpy as np
from scipy.special import betainc, betaln

from gpuhmm.families.distribution import Distribution
from gpuhmm.families.supports import Sample


class Beta(Distribution):
    """Proportions: Beta(mean·concentration, (1 − mean)·concentration)."""

    support = "unit"
    parameters = {"mean": {"beta": [1, 1]}, "concentration": {"gamma": [1, 0.025]}}

    def scaled_priors(self, sample: Sample) -> dict[str, Any]:
        """A logit's variance is about 1 / (concentration·mean·(1 − mean))."""
        usual = np.mean(sample.values * (1 - sample.values)) if len(sample.values) else 0.25
        return {"concentration": sample._replace(noise=sample.noise * np.sqrt(usual)).precision_prior}

    def log_density(self, y: Any, mean: Any, concentration: Any) -> Any:
        a, b = mean * concentration, (1 - mean) * concentration
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - betaln(a, b)

    def draw(self, random: np.random.Generator, mean: Any, concentration: Any) -> Any:
        return random.beta(np.maximum(mean * concentration, 1e-300), np.maximum((1 - mean) * concentration, 1e-300))

    def cdf(self, y: Any, mean: Any, concentration: Any) -> Any:
        return betainc(mean * concentration, (1 - mean) * concentration, np.clip(y, 0, 1))

    def moments(self, mean: Any, concentration: Any) -> dict[str, Any]:
        return {"mean": mean, "sd": np.sqrt(mean * (1 - mean) / (1 + concentration))}
