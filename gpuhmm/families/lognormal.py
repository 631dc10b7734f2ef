"""Lognormal emissions."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtr

from gpuhmm.families.distribution import Distribution
from gpuhmm.families.supports import Sample


class Lognormal(Distribution):
    """Positive values whose logs are N(log median, log_sd²)."""

    support = "positive"
    parameters = {"median": {"lognormal": [0, 3]}, "log_sd": {"inverse_gamma": [4, 3]}}

    def scaled_priors(self, sample: Sample) -> dict[str, Any]:
        return {
            "median": {"lognormal": [sample.centre, sample.reach]},
            "log_sd": {"inverse_gamma": [4, 3 * sample.noise]},
        }

    def log_density(self, y: Any, median: Any, log_sd: Any) -> Any:
        peak = -np.log(log_sd) - 0.5 * math.log(2 * math.pi)
        return peak - np.log(y) - 0.5 / log_sd**2 * (np.log(y) - np.log(median)) ** 2

    def draw(self, random: np.random.Generator, median: Any, log_sd: Any) -> Any:
        return median * random.lognormal(0, log_sd)

    def cdf(self, y: Any, median: Any, log_sd: Any) -> Any:
        return ndtr(np.log(np.maximum(y, 0) / median) / log_sd)

    def moments(self, median: Any, log_sd: Any) -> dict[str, Any]:
        mean = median * np.exp(log_sd**2 / 2)
        return {"mean": mean, "sd": mean * np.sqrt(np.expm1(log_sd**2))}
