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
    """One state for each row of the shared values, [state, column]."""
    size, columns = shared.shape
    if family.name == "poisson":
        return {"intensity": random.gamma(family.shape, 1 / shared[:, 0])}
    if family.name == "categorical":
        return {"probability": random.dirichlet([family.concentration] * len(family.symbols), size)}
    if family.name == "autoregressive" or (columns > 1 and family.covariance == "full"):
        return _draw_regression(family, shared, random)
    sd = np.sqrt(shared / random.gamma(family.shape, size=shared.shape))
    mean = random.normal(family.mean, family.mean_sd or sd / np.sqrt(family.mean_weight), sd.shape)
    if family.name == "student_t":
        return {"location": mean, "scale": sd + (family.fixed_scale or 0)}
    return {"mean": mean, "sd": sd}


def _draw_regression(family, shared, random):
    size, columns = shared.shape
    order, roots = getattr(family, "order", 0), np.sqrt(2 * shared)
    standard = stats.invwishart(2 * family.shape + columns - 1, np.eye(columns)).rvs(size, random_state=random)
    covariance = standard.reshape(size, columns, columns) * roots[:, None] * roots[..., None]
    noise = np.linalg.cholesky(covariance) @ random.normal(size=(size, columns, 1 + order * columns))
    if getattr(family, "mean_sd", None):
        return {"mean": random.normal(family.mean, family.mean_sd, shared.shape), "covariance": covariance}
    level = family.mean + noise[..., 0] / np.sqrt(family.mean_weight)
    if not order:
        return {"mean": level, "covariance": covariance}
    lags = noise[..., 1:].reshape(size, columns, order, columns).swapaxes(1, 2) / np.sqrt(family.lag_weight)
    return {"constant": level - (lags * family.mean).sum(axis=(1, 3)), "coefficient": lags, "covariance": covariance}


def draw_values(family, parameters, random):
    """One observation from each state, as [state, column]."""
    if family.name == "poisson":
        return random.poisson(parameters["intensity"])[:, None].astype(float)
    if family.name == "categorical":
        return draw_indices(parameters["probability"], random)[:, None].astype(float)
    if family.name == "student_t":
        return parameters["location"] + parameters["scale"] * random.standard_t(family.df, parameters["scale"].shape)
    if "covariance" in parameters:
        noise = random.normal(size=parameters["mean"].shape)
        return parameters["mean"] + np.einsum("sij,sj->si", np.linalg.cholesky(parameters["covariance"]), noise)
    return random.normal(parameters["mean"], parameters["sd"])


def draw_indices(weights, random):
    sums = np.cumsum(weights, axis=1)
    return (sums <= random.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)
