"""The priors, written again from their definitions with SciPy, for the enumerator and the joint-distribution tests."""

import numpy as np
from scipy import stats


def distribution(value):
    [(form, (first, second))] = value.items()
    return stats.gamma(first, scale=1 / second) if form == "gamma" else stats.f(first, second)


def nodes(value, count=16):
    """Values and weights that integrate over a hyperparameter, fixed or learned."""
    if not isinstance(value, dict):
        return [(value, 1.0)]
    places, weights = np.polynomial.legendre.leggauss(count)
    return list(zip(distribution(value).ppf((places + 1) / 2), weights / 2, strict=True))


def draw(value, size, random):
    return distribution(value).rvs(size, random_state=random) if isinstance(value, dict) else np.full(size, value)


def k_probabilities(model):
    """p(K = 1, 2, ...)."""
    if model.kind == "finite":
        return np.eye(model.states)[-1]
    [(form, given)] = model.k_prior.items()
    extra = {
        "poisson": lambda: stats.poisson(given),
        "geometric": lambda: stats.geom(given, loc=-1),
        "negative_binomial": lambda: stats.nbinom(*given),
        "bnb": lambda: stats.betanbinom(*given),
        "uniform": lambda: stats.randint(0, given),
    }[form]().pmf(np.arange(model.k_max))
    return extra / extra.sum()


def shared_value(family):
    return getattr(family, "rate", None) or getattr(family, "scale", None) or 0.0


def draw_parameters(family, shared, random):
    """One state for each of the shared values."""
    size = len(shared)
    if family.name == "poisson":
        return {"intensity": random.gamma(family.shape, 1 / shared)}
    if family.name == "categorical":
        return {"probability": random.dirichlet([family.concentration] * len(family.symbols), size)}
    sd = np.sqrt(shared / random.gamma(family.shape, size=size))[:, None]
    return {"mean": random.normal(family.mean, family.mean_sd or sd / np.sqrt(family.mean_weight), sd.shape), "sd": sd}


def draw_values(family, parameters, random):
    """One observation from each state, as [state, column]."""
    if family.name == "poisson":
        return random.poisson(parameters["intensity"])[:, None].astype(float)
    if family.name == "categorical":
        return draw_indices(parameters["probability"], random)[:, None].astype(float)
    return random.normal(parameters["mean"], parameters["sd"])


def draw_indices(weights, random):
    sums = np.cumsum(weights, axis=1)
    return (sums <= random.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)
