"""Small data sets for each family."""

import numpy as np

from gpuhmm import Autoregressive, Categorical, Gaussian, Poisson, StudentT

FINE = {"LONG": 0, "STRETCH": 8, "SEGMENT": 4}  # for `engine/plan.py`
FAMILIES = {
    "gaussian": Gaussian(),
    "independent": Gaussian(mean_sd=5.0, scale={"gamma": [2, 2]}, resolution=0.1),
    "poisson": Poisson(rate={"gamma": [2, 6]}),
    "categorical": Categorical(),
    "student_t": StudentT(),
    "diagonal": Gaussian(covariance="diagonal"),
    "full": Gaussian(mean_sd=[5, 1, 2], scale={"gamma": [2, 2]}, resolution=0.1),
    "autoregressive": Autoregressive(order=2),
}


def regimes(random, length, states=3, switching=0.1):
    return np.cumsum(random.random(length) < switching) % states


def ragged(family="gaussian", lengths=(37, 1, 16, 23, 2, 70, 8), seed=0, states=3):
    """Series with gaps, and lengths on both sides of the kernels' strides."""
    random, data = np.random.default_rng(seed), {}
    for index, length in enumerate(np.maximum(lengths, 3 if family == "autoregressive" else 1)):
        path = regimes(random, length, states)
        if family == "poisson":
            values = random.poisson(1 + 8 * path).astype(float)
        elif family == "categorical":
            values = (2 * path + random.integers(3, size=length)).astype(float)
        elif family in ("diagonal", "full", "autoregressive"):
            values = path[:, None] * [3, -1, 0] + random.normal(size=(length, 3)) @ [[1, 1, 0], [0, 0.5, 0], [0, 1, 2]]
        else:
            values = 3.0 * path + random.normal(size=length)
        whole_rows = index % 2  # or else single cells
        values[3:][random.random(values[3:].shape[: 1 if whole_rows else 2]) < 0.1] = np.nan
        data[f"s{index}"] = values
    return data
