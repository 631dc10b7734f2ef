"""With everything given, forecasts are the mixtures that SciPy gives."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuhmm

MATRIX = np.array([[0.9, 0.1], [0.3, 0.7]])
ROWS = {"initial": [0.5, 0.5], "transition": MATRIX}
LEVELS = [0.001, 0.05, 0.5, 0.95, 0.999]
COLUMNS = ["q0.1", "q5", "q50", "q95", "q99.9"]
STEPS = 3
FAMILIES = {
    "gaussian": ({"mean": [-2, 1], "sd": [1, 2]}, stats.norm([-2, 1], [1, 2])),
    "student_t": ({"location": [-2, 1], "scale": [1, 2], "df": [3, 9]}, stats.t([3, 9], [-2, 1], [1, 2])),
    "poisson": ({"intensity": [1, 4]}, stats.poisson([1, 4])),
    "negative_binomial": ({"mean": [2, 8], "dispersion": [0.5, 0.5]}, stats.nbinom(2, [0.5, 0.2])),
    "bernoulli": ({"mean": [0.1, 0.8]}, stats.bernoulli([0.1, 0.8])),
    "gamma": ({"mean": [2, 6], "shape": [2, 3], "zero_mass": [0, 0]}, stats.gamma([2, 3], scale=[1, 2])),
    "lognormal": ({"median": [1, 5], "log_sd": [1, 2], "zero_mass": [0, 0]}, stats.lognorm([1, 2], scale=[1, 5])),
    "beta": ({"mean": [0.2, 0.6], "concentration": [5, 10], "zero_mass": [0, 0]}, stats.beta([1, 6], [4, 4])),
}


def chances_after(densities):
    """[step, state], from each observed step's densities."""
    chances = np.array(ROWS["initial"])
    for density in densities:
        chances = (chances * density / (chances @ density)) @ MATRIX
    return np.array([chances @ np.linalg.matrix_power(MATRIX, step) for step in range(STEPS)])


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_means_quantiles_and_probabilities_are_exact(family, pooled):
    given, peer = FAMILIES[family]
    data = list(peer.rvs((12, 2), random_state=0).T.astype(float))
    fit = gpuhmm.fit(data, family=family, given=ROWS | given, pooled=pooled, progress=False)
    table = fit.forecast(STEPS, quantiles=LEVELS, probabilities=True)
    is_discrete = hasattr(peer.dist, "pmf")
    density = peer.pmf if is_discrete else peer.pdf
    chances = np.vstack([chances_after(density(values[:, None])) for values in data])
    np.testing.assert_allclose(table[["p_0", "p_1"]], chances, atol=1e-5)
    np.testing.assert_allclose(table["mean"], chances @ peer.mean(), rtol=1e-5, atol=1e-5)
    quantiles = table[COLUMNS].to_numpy()
    reached, before = (np.einsum("tk,tlk->tl", chances, peer.cdf(quantiles[..., None] - less)) for less in (0, 1))
    if not is_discrete:
        np.testing.assert_allclose(reached, [LEVELS] * len(table), atol=1e-5)
    else:
        assert (quantiles == quantiles.round()).all() and (before < LEVELS).all() and (reached >= LEVELS).all()


def test_a_mass_at_zero_is_a_quantile_of_exactly_zero():
    given = ROWS | FAMILIES["gamma"][0] | {"zero_mass": [0.2, 0.1]}
    table = gpuhmm.fit(np.array([300, 0, 2.5, 40]), family="gamma", given=given, progress=False).forecast(STEPS)
    assert (table["q5"] == 0).all() and (table["q50"] > 0).all()


def test_symbols_and_numbers_together_and_after_new_data():
    probability = np.array([[0.8, 0.2], [0.3, 0.7]])
    family = gpuhmm.Product({"y": gpuhmm.Gaussian(), "s": gpuhmm.Categorical()})
    given, peer = FAMILIES["gaussian"]
    data = pd.DataFrame({"y": [0.5, -1, 2, 0], "s": list("abba")})
    fit = gpuhmm.fit(data, value=["y", "s"], family=family, given=ROWS | given | {"probability": probability})
    table = fit.forecast(STEPS, data=data[:3])
    chances = chances_after(peer.pdf(data[["y"]][:3].to_numpy()) * probability.T[[0, 1, 1]])
    np.testing.assert_allclose(table.query("column == 's'")["prob"], (chances @ probability).ravel(), atol=1e-5)
    np.testing.assert_allclose(table.query("column == 'y'")["mean"], chances @ peer.mean(), atol=1e-5)


def test_covariates_move_the_mixture():
    data = pd.DataFrame({"y": [0.5, -1, 2, 0], "x": [1.0, 0, 2, -1]})
    given = ROWS | {"intercept": [-2, 1], "slope": [1, -1], "sd": [1, 2]}
    fit = gpuhmm.fit(data, family=gpuhmm.Gaussian(covariate="x"), given=given, progress=False)
    future = pd.DataFrame({"x": [5.0, -3, 0]})
    table = fit.forecast(STEPS, covariates=future)
    before, after = (stats.norm([-2, 1] + own[["x"]].to_numpy() * [1, -1], [1, 2]) for own in (data, future))
    chances = chances_after(before.pdf(data[["y"]].to_numpy()))
    np.testing.assert_allclose(table["mean"], (chances * after.mean()).sum(axis=1), atol=1e-4)
    np.testing.assert_allclose((chances * after.cdf(table[["q95"]].to_numpy())).sum(axis=1), 0.95, atol=1e-5)


def test_a_family_with_no_distribution_function_is_simulated():
    given = ROWS | {"mean": [1, 1], "concentration": [50, 50]}
    table = gpuhmm.fit(np.array([0.9, 1.2, 1]), family="von_mises", given=given, progress=False).forecast(1)
    np.testing.assert_allclose(table[["q5", "q95"]], [stats.vonmises(50, 1).ppf([0.05, 0.95])], atol=0.03)
