"""The tree of regimes, and what the summary and the report say of doubts."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuhmm
from gpuhmm.answers import doubts
from gpuhmm.answers.formatting import estimate
from gpuhmm.answers.hierarchy import _median_strengths
from gpuhmm.selection.choice import Choice, Dynamics
from gpuhmm.variables import Variable

NAME = "<b>$steps"
BRIEFLY = {"warmup": 200, "draws": 200, "parameter_draws": 40, "progress": False}


def steps():
    return np.repeat([0, 6, 30, 0, 30, 6], 40) + np.random.default_rng(0).normal(size=240)


@pytest.fixture(scope="module")
def fit():
    return gpuhmm.fit({NAME: steps(), "empty": [np.nan], "other": steps()[:80]}, **BRIEFLY)


def changed(fit, group, name, values):
    variable = Variable(fit.tree.groups[group][name][0], values)
    return gpuhmm.Fit(fit.tree.with_variables(group, {name: variable}))


def with_trial(fit, tried):
    texts = fit.stored.values("constant_data")["tried"].astype(object)
    texts[fit.series.index(NAME)] = json.dumps(tried)
    return changed(fit, "constant_data", "tried", texts)


def with_near_count(fit):
    """Two draws in five have their third regime joined to the second."""
    labels = fit.tree.groups["parameters"]["regime"].values.copy()
    k = fit.tree.groups["parameters"]["k"].values.ravel().astype(int)
    joined = np.repeat(np.arange(len(k)) % 5 < 2, k)
    labels[joined] = np.minimum(labels[joined], 1)
    return changed(fit, "parameters", "regime", labels)


def test_the_true_splits_are_the_strong_ones(fit):
    table = fit.hierarchy()
    assert list(table) == ["series", "regimes", "strength", "prob"]
    assert set(table["series"]) == {NAME, "other"}
    own = fit.hierarchy(NAME).set_index("regimes")
    assert own.index[0] == 2
    assert own["strength"][3] > 50
    assert (own["strength"].loc[4:] < 20).all()
    assert own["prob"][3] == fit.distribution().loc[NAME, 3]
    assert fit.hierarchy("empty").empty
    assert fit.with_regimes(2).hierarchy()["strength"].equals(table["strength"])


def test_a_split_needs_half_the_draws():
    strengths = np.array([np.nan, np.nan, 2, np.nan, 4, 1, np.nan])
    assert _median_strengths(strengths, np.array([1, 2, 3, 1])) == {2: 3}


def test_a_model_that_is_never_merged_refuses():
    finite = gpuhmm.fit(steps(), gpuhmm.FiniteHMM(gpuhmm.Gaussian(), states=3), **BRIEFLY)
    with pytest.raises(gpuhmm.InputError, match="never merged"):
        finite.hierarchy()


def test_a_sure_fit_raises_no_doubts(fit, run):
    fit.save("run.nc")
    run("summary run.nc --hierarchy tree.csv")
    pd.testing.assert_frame_equal(pd.read_csv("tree.csv"), fit.hierarchy(), check_dtype=False)
    printed = run("summary run.nc").out + run(["summary", "run.nc", "--series", NAME]).out
    assert not any(word in printed.lower() for word in ("support", "unsure", "could well"))
    assert "levels, spreads or occupancies" in run("diagnose run.nc").out


def test_doubts_come_with_their_alternatives(fit, run):
    unsure = with_near_count(
        with_trial(fit, {"gaussian": 0.4, "gaussian of the changes": 0.1, "gaussian with 8 lags": 0.3})
    )
    unsure.save("run.nc")
    assert f"nearly as probable: {NAME!r}." in run("summary run.nc").out
    run("report run.nc -o page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    for text in (run(["summary", "run.nc", "--series", NAME]).out, page):
        for words in ("auto chose gaussian (support 0.40)", "add --regime-count 2", "which --order 8 gives"):
            assert words in text
    assert "and the chosen cut" in page
    assert "The alternative" in page
    assert NAME not in page


@pytest.mark.parametrize(("support", "unsure"), [(0.49, True), (0.5, False)])
def test_low_support_is_a_doubt(fit, support, unsure):
    tried = with_trial(fit, {"gaussian": support, "gaussian of the changes": 0.2})
    assert doubts.are_unsure(tried.stored, tried.summary()).sum() == unsure
    assert ("has no option" in doubts.alternatives(tried.stored, tried.series.index(NAME))) == unsure


def test_each_candidate_has_its_option():
    options = [doubts.option_for(str(Choice(("gaussian",), dynamics, size=12))) for dynamics in Dynamics]
    assert options == ["--family gaussian", "--order 1", "", "--order 12", "--season 12", "--window 12"]


def test_a_count_that_is_asked_for_is_given_though_most_draws_have_fewer_states():
    values = np.random.default_rng(0).normal(size=40)
    model = gpuhmm.TelescopingHMM(gpuhmm.Gaussian(mean_weight=1.0), k_prior={"poisson": 0.6}, stickiness=0)
    fit = gpuhmm.fit(values, model, progress=False).with_regimes(3)
    assert 0.1 < fit.distribution()[3].item() < fit.distribution().max(axis=None)
    assert fit.summary()["regimes"].item() == len(fit.regimes()) == 3


def test_an_unbounded_interval_is_not_printed_as_an_exact_value():
    assert estimate(30.6, 7.2, np.inf) == "30.6 (7.2 to inf)"
