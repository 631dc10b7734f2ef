"""The priors, written again from their definitions with SciPy, for the enumerator and the joint-distribution tests."""

from dataclasses import replace

import numpy as np
from scipy import stats

from gpuhmm import Distribution

FORMS = {
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "inverse_gamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "lognormal": lambda centre, sd: stats.lognorm(sd, scale=np.exp(centre)),
    "uniform_angle": lambda: stats.uniform(-np.pi, 2 * np.pi),
    "normal": stats.norm,
    "beta": stats.beta,
    "f": stats.f,
}
MODERATE = {
    "gamma": [4, 2],
    "inverse_gamma": [6, 4],
    "lognormal": [0.3, 0.6],
    "uniform_angle": [],
    "normal": [0.5, 1],
    "beta": [3, 2],
}


def moderate(kind, **keys):
    """A family that is given by its density, with priors of the forms that it declares, which suit a few points."""
    chosen = {name: {form: MODERATE[form] for form in prior} for name, prior in kind.parameters.items()}
    return kind(priors=chosen | ({"zero_mass": {"beta": [1, 3]}} if "zero_mass" in kind(**keys).links else {}), **keys)


def distribution(value):
    [(form, numbers)] = value.items()
    return FORMS[form](*numbers)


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


def given_shared(family):
    """The family at fixed values of the one parameter that its states share, if any, with weights that integrate over
    it.
    """
    if isinstance(df := getattr(family, "df", None), dict):
        return [(replace(family, df=value), weight) for value, weight in nodes(df, 8)]
    for name in family.shared:
        return [
            (replace(family, priors=family.priors | {name: value}), weight)
            for value, weight in nodes(family.priors[name], 8)
        ]
    return [(family, 1.0)]


def draw_parameters(family, shared, random):
    """One state for each row of the shared values, [state, column]."""
    size, columns = shared.shape
    if isinstance(family, Distribution):
        return {name: draw(prior, shared.shape, random) for name, prior in family.priors.items()}
    if family.name == "poisson":
        return {"intensity": random.gamma(family.shape, 1 / shared[:, 0])}
    if family.name == "categorical":
        return {"probability": random.dirichlet([family.concentration] * len(family.symbols), size)}
    if family.name == "autoregressive" or (columns > 1 and family.covariance != "diagonal"):
        return _draw_regression(family, shared, random)
    sd = np.sqrt(shared / random.gamma(family.shape, size=shared.shape))
    mean = random.normal(family.mean, family.mean_sd or sd / np.sqrt(family.mean_weight), sd.shape)
    if family.name == "student_t":
        return {"location": mean, "scale": sd + (family.fixed_scale or 0), "df": draw(family.df, sd.shape, random)}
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


def draw_indices(weights, random):
    sums = np.cumsum(weights, axis=1)
    return (sums <= random.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)
