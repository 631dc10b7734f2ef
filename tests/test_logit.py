"""Covariates on symbols: a multinomial logit in each state."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gpuhmm
from gpuhmm import Categorical, FiniteHMM, InputError, TelescopingHMM
from gpuhmm.families.emission import Context
from tests import enumeration, planted, test_geweke
from tests.rig import Rig, Twins

FAMILY = Categorical(covariate="x", slope_sd=1.0)
TINY = pd.DataFrame({"y": list("abcca"), "x": [-1.0, 0.5, 1.5, -1.5, 0.5]})
TINY["x"] /= TINY["x"].std(ddof=0)
LOGITS = np.array([[[0, 0], [0.5, 3], [-1, -2]], [[0, 0], [-2, 0], [1.5, 0.5]]])  # [state, symbol, intercept and slope]


def prior_logits(size):
    logits = np.random.default_rng(0).normal(0, [2.5, 1], (size, 3, 2))
    return logits * [[0], [1], [1]]


def geweke(backend, plant=lambda rig: None):
    model = TelescopingHMM(FAMILY, **test_geweke.LEARNED)
    rig = Rig([TINY] * 2000, model, backend=backend)
    random = np.random.default_rng(0)
    emission = rig.encoder.emission
    resolved = rig.members[0].priors
    found = {}
    plant(rig)

    def redraw_data():
        path = rig["paths"][rig.batch.places]
        states = rig.parameters(np.repeat(rig["chains"]["states"], 5) + path, np.zeros(len(path), int))
        draw = emission.predictive(states, resolved).draw
        rig.dataset.values[:] = draw(np.arange(len(path)), Context.of(rig.dataset, 0), random)
        stored = rig["values"].reshape(-1, rig.workspace.family.feature_count)
        stored[rig.batch.places] = emission.observe(rig.dataset, resolved)[0]
        rig.workspace.write("values", stored)
        found.update(states, k_plus=rig["chains"]["k_plus"])

    rig.sweep(120, redraw_data)
    paths = enumeration.partitions(5)
    k_plus = np.bincount(paths.max(axis=1), enumeration.path_priors(model, paths, [5]).sum(axis=1))
    standard = np.column_stack([found["logit_intercept"][::5, 1:] / 2.5, found["logit_slope"][::5, 1:, 0]])
    return np.append(stats.kstest(standard, "norm").pvalue, test_geweke.chi_squared(found["k_plus"] - 1, k_plus))


def test_the_prior_is_left_in_place(statistical_backend):
    assert (geweke(statistical_backend) > test_geweke.LEVEL).all()


def test_a_planted_bug_is_noticed():
    assert geweke("cpu", planted.every_proposal_accepted).min() < test_geweke.LEVEL


def test_five_points_have_their_exact_posterior(statistical_backend):
    model = TelescopingHMM(FAMILY, k_max=5, merge=False)
    chances = special.softmax(prior_logits(200_000) @ [np.ones(5), TINY["x"]], axis=1)
    by_point = chances[:, pd.factorize(TINY["y"])[0], np.arange(5)]
    paths = enumeration.partitions(5)
    weights = enumeration.path_priors(model, paths, [5]).sum(axis=1)
    weights *= [np.prod([by_point[:, path == state].prod(axis=1).mean() for state in set(path)]) for path in paths]
    fit = gpuhmm.fit(TINY, model, chains=100, warmup=100, draws=1000, backend=statistical_backend, progress=False)
    exact = np.bincount(paths.max(axis=1), weights) / weights.sum()
    np.testing.assert_allclose(fit.distribution("k_plus").iloc[0], exact, atol=0.012)


def choices(steps):
    random = np.random.default_rng(0)
    path = np.cumsum(random.random(steps) < 0.02) % 2
    x = random.normal(1, 1.5, steps)
    logits = LOGITS[path, :, 0] + LOGITS[path, :, 1] * x[:, None]
    return path, pd.DataFrame(
        {"y": np.array(list("abc"))[(logits + random.gumbel(size=logits.shape)).argmax(1)], "x": x}
    )


def test_it_matches_its_twin(device):
    rig = Rig(choices(40)[1], TelescopingHMM(FAMILY, k_max=4), 3, partial(Twins, device))
    rig.sweep(3, lambda: None)
    assert not rig.workspace.lanes_differing


def test_a_default_fit_finds_the_strategies(run):
    path, table = choices(3000)
    table.to_csv("data.csv", index=False)
    run("fit data.csv -o run.nc --covariate x")
    fit = gpuhmm.load("run.nc")
    states = fit.states()["state"]
    regimes = fit.regimes().iloc[[states[path == state].mode().item() for state in (0, 1)]]
    found = regimes[["logit_intercept[b]", "logit_slope[b, x]", "logit_intercept[c]", "logit_slope[c, x]"]]
    np.testing.assert_allclose(found, LOGITS[:, 1:].reshape(2, 4), atol=0.6)
    assert len(fit.regimes()) == 2 and fit.check()["fits_well"].item()


def test_given_logits_forecast_and_score_by_the_covariates():
    given = {"initial": [1, 0], "transition": np.eye(2), "logit_intercept": LOGITS[..., 0] + 1}
    fit = gpuhmm.fit(TINY, FiniteHMM(FAMILY, given=given | {"logit_slope": LOGITS[..., 1]}), progress=False)
    chances = special.softmax(LOGITS[0] @ [np.ones(5), TINY["x"]], axis=0).T
    np.testing.assert_allclose(fit.forecast(5, covariates=TINY[["x"]])["prob"], chances.ravel(), atol=1e-4)
    scores = np.log(chances[np.arange(5), pd.factorize(TINY["y"])[0]])
    np.testing.assert_allclose(fit.score(TINY, by="step")["log_likelihood"], scores, atol=1e-4)


def test_too_many_symbols_are_refused():
    table = pd.DataFrame({"y": list("abcdefghijklmnopqr"), "x": np.sqrt(np.arange(18))})
    with pytest.raises(InputError, match="must be 1 to 32, and there are 18 symbols and 1 terms"):
        gpuhmm.fit(table, family=FAMILY)


def test_an_engaged_strategy_and_two_biased_ones_are_three_regimes():
    random = np.random.default_rng(0)
    paths = np.cumsum((random.random((4, 2000)) < 0.015) * random.integers(1, 3, (4, 2000)), axis=1) % 3
    x = random.normal(size=paths.shape)
    is_left = random.logistic(size=paths.shape) < np.array([0, -2, 2])[paths] + np.array([4, 0.7, 0.7])[paths] * x
    tables = [
        pd.DataFrame({"y": np.where(own, "left", "right"), "x": its}) for own, its in zip(is_left, x, strict=True)
    ]
    assert (gpuhmm.fit(tables, covariate="x", progress=False).summary()["regimes"] == 3).all()


@pytest.mark.parametrize("symbol", ["A", "z"])
def test_a_new_symbol_is_not_scored_and_changes_every_series_in_an_update(symbol):
    old = choices(200)[1].assign(series="old")
    new = old.assign(series="new", y=old["y"].mask(old.index % 20 == 0, symbol))
    fit = gpuhmm.fit(old, FiniteHMM(FAMILY, states=2), progress=False)
    assert fit.score(new.assign(series="old", sequence=1))["observations"].item() == 190
    chances = fit.update(new, progress=False).regimes("old")[f"probability[{symbol}]"]
    assert ((chances > 0) & (chances < 0.05)).all()
