"""Bernoulli emissions."""

from typing import Any

import numpy as np

from gpuhmm.families.distribution import Distribution


class Bernoulli(Distribution):
    """Values of 0 and 1, whose mean is the chance of a 1."""

    support = "binary"
    parameters = {"mean": {"beta": [1, 1]}}

    def log_density(self, y: Any, mean: Any) -> Any:
        return np.where(y > 0.5, np.log(mean), np.log1p(-mean))

    def draw(self, random: np.random.Generator, mean: Any) -> Any:
        return random.random(mean.shape) < mean

    def cdf(self, y: Any, mean: Any) -> Any:
        return (y >= 0) * (1 - mean * (y < 1))
