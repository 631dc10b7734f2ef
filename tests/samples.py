"""Small data sets for each family. Every built-in family that is given by a density is taken up by itself."""

import numpy as np
import pandas as pd

from gpuhmm import Autoregressive, Categorical, Distribution, Gaussian, Poisson, Product, StudentT, families

FINE = {"LONG": 0, "STRETCH": 8, "SEGMENT": 4}  # for `engine/plan.py`
DENSITIES = {name: kind for name, kind in families.FAMILIES.items() if issubclass(kind, Distribution)}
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
# Between them these have every density, each kind of term, and conjugate columns beside the others.
PRODUCTS = {
    "densities": Product({name: kind() for name, kind in DENSITIES.items()}),
    "terms": Product(
        {
            "gaussian": Gaussian(),
            "categorical": Categorical(),
            "poisson": Poisson(covariate="x", exposure="e", zero_inflated=True),
        }
        | {"student_t": StudentT(order=1, season=6, shared=["scale", "coefficient"])}
    ),
}
EVERY = FAMILIES | PRODUCTS | {name: kind() for name, kind in DENSITIES.items()}
WITHIN = {  # a support, from values that are about 0 to 9
    "real": lambda values: values,
    "positive": lambda values: np.where(values < -1, 0, np.exp(values / 3)),
    "unit": lambda values: np.where(values < -1, 0, 1 / (1 + np.exp(1 - values / 3))),
    "angle": lambda values: np.angle(np.exp(1j * (2 + values / 2))),
    "counts": lambda values: np.floor(values**2 / 3),
    "binary": lambda values: np.where(np.isnan(values), np.nan, values > 2),
}


def regimes(random, length, states=3, switching=0.1):
    return np.cumsum(random.random(length) < switching) % states


def ragged(family="gaussian", lengths=(37, 1, 16, 23, 2, 70, 8), seed=0, states=3):
    """Series with gaps, and lengths on both sides of the kernels' strides."""
    random, data = np.random.default_rng(seed), {}
    for index, length in enumerate(np.maximum(lengths, 3 if family in ("autoregressive", "terms") else 1)):
        path, whole_rows = regimes(random, length, states), index % 2  # or else single cells
        if family in PRODUCTS:
            columns = {name: _values(name, random, path, True) for name in PRODUCTS[family].families}
            data[f"s{index}"] = pd.DataFrame(
                columns | {"x": random.normal(size=length), "e": 0.5 + random.random(length)}
            )
        else:
            data[f"s{index}"] = _values(family, random, path, whole_rows)
    return data


def _values(family, random, path, whole_rows):
    if family == "poisson":
        values = random.poisson(1 + 8 * path).astype(float)
    elif family == "categorical":
        values = (2 * path + random.integers(3, size=len(path))).astype(float)
    elif family in ("diagonal", "full", "autoregressive"):
        values = path[:, None] * [3, -1, 0] + random.normal(size=(len(path), 3)) @ [[1, 1, 0], [0, 0.5, 0], [0, 1, 2]]
    else:
        values = WITHIN[getattr(DENSITIES.get(family), "support", "real")](3.0 * path + random.normal(size=len(path)))
    values[3:][random.random(values[3:].shape[: 1 if whole_rows else 2]) < 0.1] = np.nan
    return values
