"""What a semi-Markov fit finds, and its answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuhmm
from gpuhmm import FiniteHMM, Gaussian, InputError
from gpuhmm.transitions.durations import likeliest_visits
from tests.finite_models import MODELS, draw_prior, weighted_paths

TIMED = {"durations": "negative_binomial", "progress": False}
MEANS = np.array([20, 40, 12])


def regular(steps, seed=0, shape=8, apart=1.2):
    """The path, and values whose levels overlap."""
    random = np.random.default_rng(seed)
    visited = np.cumsum(random.integers(1, 3, steps // 5)) % 3
    lengths = random.geometric(shape / MEANS[visited], (shape, len(visited))).sum(axis=0)
    path = np.repeat(visited, lengths)[100 : 100 + steps]
    return path, apart * path + random.normal(size=steps)


@pytest.fixture(scope="module")
def fits():
    path, values = regular(6000)
    model = FiniteHMM(Gaussian(), states=3)
    return path, gpuhmm.fit(values, model, **TIMED), gpuhmm.fit(values, model, progress=False)


def test_visits_are_recovered_and_decoded_better(fits):
    path, timed, plain = fits
    table = timed.regimes(interval=0.99)
    starts = np.flatnonzero(np.diff(path)) + 1
    lengths = pd.Series(np.diff(starts)).groupby(path[starts[:-1]])
    for name, truth in (("dwell", lengths.mean()), ("dwell_sd", lengths.std())):
        assert ((table[f"{name}_lower"] < truth) & (truth < table[f"{name}_upper"])).all()
    for answer in ("states", "likeliest_path"):
        errors = [(getattr(fit, answer)()["state"] != path).mean() for fit in (timed, plain)]
        assert errors[0] < 0.85 * errors[1]
    assert timed.summary()["bic"].item() < plain.summary()["bic"].item() - 50


def test_check_advises_durations_until_they_are_fitted(fits):
    _, timed, plain = fits
    assert "--durations negative_binomial" in plain.check()["advice"].item()
    assert timed.check()["visits_p"].item() > 0.01


def test_the_modes_are_of_the_states_and_not_their_stages(fits):
    assert fits[1].modes()[["chains", "regimes"]].to_numpy().tolist() == [[4, 3]]


def test_many_visits_do_not_hold_the_shape_at_one():
    """Some visit of every geometric path lasts one step, so only a trial with the path summed out can raise it."""
    data = [regular(1000, seed)[1] for seed in range(60)]
    fit = gpuhmm.fit(data, FiniteHMM(Gaussian(), states=3), pooled=True, chains=2, warmup=500, draws=100, **TIMED)
    np.testing.assert_allclose(fit.regimes()["dwell_shape"], 8, atol=1)


def test_sequences_shorter_than_their_visits_give_the_whole_lengths():
    data = [regular(2000, seed, apart=4)[1][-30:] for seed in range(600)]
    fit = gpuhmm.fit(data, FiniteHMM(Gaussian(), states=3), pooled=True, **TIMED)
    np.testing.assert_allclose(fit.regimes()["dwell"], MEANS, rtol=0.1)


def test_forecasts_and_latest_use_the_time_already_spent():
    history = np.tile(np.repeat([0.0, 8.0], 20), 15) + np.random.default_rng(0).normal(size=600)
    data = {"fresh": history[:-18], "due": history[:-1]}
    fit = gpuhmm.fit(data, FiniteHMM(Gaussian(), states=2), **TIMED)
    leaving = fit.latest(within=3).set_index("series")["leave_prob"]
    lasting = stats.nbinom.sf(np.array([[4, 21], [1, 18]]) - 16, 16, 16 / 20)  # the most regular that the model has
    np.testing.assert_allclose(leaving[["fresh", "due"]], 1 - lasting[0] / lasting[1], atol=0.05)
    ahead = fit.forecast(3, probabilities=True).query("step == 3").set_index("series")["p_0"]
    np.testing.assert_allclose(ahead, leaving, atol=0.03)


def test_the_answers_chain_gives_each_draws_likelihood(backend):
    model = MODELS["durations among three"]
    values = regular(60)[1]
    fit = gpuhmm.fit(values, model, chains=1, warmup=40, draws=1, backend=backend, progress=False)
    scores = fit.score(pd.DataFrame({"sequence": "other", "value": values}), backend=backend)
    assert scores["log_likelihood"].item() == pytest.approx(fit.posterior["log_likelihood"].item(), abs=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_the_likeliest_path_is_the_likeliest_of_all(seed):
    random = np.random.default_rng(seed)
    model = MODELS["durations"]
    drawn = draw_prior(model, 1, random) | {"shape": random.integers(1, 4, (1, 2)), "sd": np.ones((1, 2))}
    values = random.choice(drawn["mean"][0], 9) + random.normal(size=9)
    best, _ = max(weighted_paths(model, values, drawn), key=lambda pair: pair[1].item())
    densities = -0.5 * (values[:, None] - drawn["mean"]) ** 2
    shapes = drawn["shape"][0]
    logs = np.log(drawn["initial"][0]), np.zeros((1, 2, 2)), densities
    np.testing.assert_array_equal(likeliest_visits(*logs, np.array([9]), shapes, shapes / drawn["ending"][0]), best)


def test_the_command_line_and_varying_members(run):
    tables = [pd.DataFrame({"series": seed, "y": regular(400, seed, apart=4)[1] + seed}) for seed in range(4)]
    pd.concat(tables).to_csv("data.csv", index=False)
    run("fit data.csv -o run.nc --model finite --states 3 --durations negative_binomial --pooled")
    run("summary run.nc --regimes regimes.csv --members members.csv")
    np.testing.assert_allclose(pd.read_csv("regimes.csv")["dwell_sd"], np.sqrt(MEANS**2 / 8 - MEANS), rtol=0.4)
    np.testing.assert_allclose(np.diff(pd.read_csv("members.csv")["shift"]), 1, atol=0.3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"states": 1}, "states must be 2 to 16"),
        ({"states": 17}, "states must be 2 to 16"),
        ({"left_to_right": True}, "can't go with left_to_right"),
        ({"transition_covariate": "x"}, "can't go with transition_covariate"),
        ({"initial": "stationary"}, "stationary start"),
        ({"forbidden": [[0, 1]]}, "state 0 must be allowed both to stay and to leave"),
        ({"given": {"transition": np.eye(2)}}, "can't go with durations"),
        ({"durations": "poisson"}, "durations must be one of geometric, negative_binomial"),
    ],
)
def test_what_cannot_go_with_durations_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        FiniteHMM(**{"states": 2, "durations": "negative_binomial"} | keys)


def test_other_models_point_to_the_finite_one():
    with pytest.raises(InputError, match="durations is for the finite model"):
        gpuhmm.fit(np.arange(9.0), **TIMED)
