"""Von Mises emissions."""

import math
from typing import Any

import numpy as np
from scipy.special import i0e

from gpuhmm.families.distribution import Distribution
from gpuhmm.families.supports import Sample


class VonMises(Distribution):
    """Angles in radians. A concentration of 0 is uniform, and a large one is like a normal's precision."""

    name, support = "von_mises", "angle"
    parameters = {"mean": {"uniform_angle": []}, "concentration": {"gamma": [1, 0.1]}}

    def scaled_priors(self, sample: Sample) -> dict[str, Any]:
        return {"concentration": sample.precision_prior}

    def log_density(self, y: Any, mean: Any, concentration: Any) -> Any:
        along = np.cos(y) * np.cos(mean) + np.sin(y) * np.sin(mean)
        return concentration * (along - 1) - (np.log(i0e(concentration)) + math.log(2 * math.pi))

    def draw(self, random: np.random.Generator, mean: Any, concentration: Any) -> Any:
        return random.vonmises(mean, concentration)
