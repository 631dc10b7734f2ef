"""Given parameters, and Hamilton's form under them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuhmm
from gpuhmm import Autoregressive, Categorical, FiniteHMM, Gamma, Gaussian, InputError, Poisson, Product
from tests.finite_models import MODELS, draw_prior, hamilton, weighted_paths

ROWS = {"initial": [0.2, 0.5, 0.3], "transition": [[0.9, 0.1, 0.0], [0.05, 0.8, 0.15], [0.1, 0.2, 0.7]]}
TWO = {"initial": [0.5, 0.5], "transition": [[0.9, 0.1], [0.2, 0.8]]}
LENGTHS = [300, 1, 5000]
COVARIANCES = [[[1, 0.5], [0.5, 2]], [[0.3, 0], [0, 1]], [[2, -1], [-1, 1]]]
# Each has our family and its parameters, and then hmmlearn's class.
PEERS = {
    "gaussian": (Gaussian(), {"mean": [[3], [-1], [0.5]], "sd": [[1], [0.5], [2]]}, "GaussianHMM"),
    "full": (Gaussian(), {"mean": [[3, 0], [-1, 1], [0, 0]], "covariance": COVARIANCES}, "GaussianHMM"),
    "poisson": (Poisson(), {"intensity": [[9], [1], [4]]}, "PoissonHMM"),
    "categorical": (
        Categorical(),
        {"probability": [[0.7, 0.3, 0], [0.1, 0.1, 0.8], [0.3, 0.4, 0.3]]},
        "CategoricalHMM",
    ),
}
THEIR_NAMES = {"mean": "means_", "covariance": "covars_", "intensity": "lambdas_", "probability": "emissionprob_"}


def peer_of(name):
    _, given, kind = PEERS[name]
    peer = getattr(pytest.importorskip("hmmlearn.hmm"), kind)(
        3, **{"covariance_type": "full"} if name == "full" else {}
    )
    peer.startprob_, peer.transmat_ = map(np.array, ROWS.values())
    for key, values in given.items():
        setattr(peer, THEIR_NAMES.get(key, "covars_"), np.array(values, float) ** (1 + (key == "sd")))
    return peer


@pytest.mark.parametrize("name", PEERS)
def test_with_everything_given_the_answers_are_hmmlearns(name):
    family, given, *_ = PEERS[name]
    peer = peer_of(name)
    values = peer.sample(sum(LENGTHS), random_state=0)[0].round(1)  # rounded values get no rounding term
    data = np.split(values, np.cumsum(LENGTHS)[:-1])
    fit = gpuhmm.fit(data, FiniteHMM(family, given=ROWS | given), progress=False)
    chances = peer.predict_proba(values, LENGTHS)
    np.testing.assert_allclose(fit.states(probabilities=True)[["p_0", "p_1", "p_2"]], chances, atol=1e-4)
    np.testing.assert_allclose(fit.regimes("0")["occupancy"], chances[:300].mean(axis=0), atol=1e-5)
    scores = [peer.score(own) for own in data]
    np.testing.assert_allclose(fit.posterior["log_likelihood"].ravel(), scores, rtol=1e-6, atol=1e-5)
    pooled = gpuhmm.fit(data[0], FiniteHMM(family, given=ROWS | given), pooled=True, progress=False)
    np.testing.assert_allclose(pooled.score({"new": data[2]})["log_likelihood"], scores[2], rtol=1e-6)
    if name in ("gaussian", "full"):  # with the others, paths may tie
        np.testing.assert_array_equal(fit.likeliest_path()["state"], peer.predict(values, LENGTHS))
    assert (fit.status == "converged").all() and not fit.warnings()
    np.testing.assert_allclose(fit.regimes("0")["dwell"], 1 / (1 - np.diag(ROWS["transition"])), rtol=1e-5)


def test_hamiltons_answers_are_sums_over_the_paths(backend):
    drawn = draw_prior(MODELS["hamilton, nothing shared"], 1, np.random.default_rng(1))
    model = FiniteHMM(hamilton(), given={name: own[0] for name, own in drawn.items()})
    values = np.array([0.3, -1, 2, 1.5, np.nan, 0.2, -2, 1, 0.5, 3])
    paths, weights = map(np.array, zip(*weighted_paths(model, values, drawn), strict=True))
    fit = gpuhmm.fit(values, model, backend=backend, progress=False)
    assert fit.posterior["log_likelihood"].item() == pytest.approx(np.log(weights.sum()), rel=1e-5)
    chances = fit.state_probabilities(backend=backend)[:, 1]
    np.testing.assert_allclose(chances, weights[:, 0] @ paths / weights.sum(), atol=1e-5)
    np.testing.assert_array_equal(fit.likeliest_path()["state"], paths[weights.argmax()])
    latest = paths[:, -2:][:, ::-1]
    carried = np.einsum("kl,pl->pk", drawn["coefficient"][0], values[-2:][::-1] - drawn["mean"][0][latest])
    means = (drawn["transition"][0][paths[:, -1]] * (drawn["mean"] + carried)).sum(axis=1)
    assert fit.forecast(1)["mean"].item() == pytest.approx(weights[:, 0] @ means / weights.sum(), abs=0.15)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    path = np.cumsum(random.random(1500) < 0.06) % 2
    path &= np.cumsum(random.random(1500) < 0.1) % 2  # state 1 is the briefer
    x = random.normal(5, 2, 1500)
    columns = {"y": random.normal(-6.0 * path, 1 + path), "c": random.poisson(9 - 7 * path), "x": x}
    return pd.DataFrame(columns | {"z": 2 - 6.0 * path + x + random.normal(size=1500), "path": path})


@pytest.mark.parametrize(
    ("columns", "family", "given", "free"),
    [
        (["y"], None, {"mean": [0, -6]}, {"sd": [1, 2]}),
        (["y"], Gaussian(), {"sd": [1, 2]}, {"mean": [0, -6]}),
        (["y"], Gaussian(), {"transition": [[0.97, 0.03], [0.15, 0.85]]}, {"mean": [0, -6]}),
        (["z", "x"], Gaussian(covariate="x"), {"intercept": [2, -4]}, {"slope[x]": [1, 1]}),
        (["z", "x"], Gaussian(covariate="x"), {"slope": [1, 1], "sd": [1, 1], "intercept": [2, -4]}, {"sd": [1, 1]}),
        (["y", "c"], Product({"y": Gaussian(), "c": Poisson()}), {"intensity": [9, 2]}, {"mean[y]": [0, -6]}),
    ],
)
def test_the_rest_is_sampled_and_the_states_keep_their_order(table, columns, family, given, free):
    fit = gpuhmm.fit(table[columns], family=family, given=given, progress=False)
    regimes = fit.regimes()
    for name, truth in free.items():
        np.testing.assert_allclose(regimes[name], truth, atol=0.2)
    for name in given.keys() & {*regimes}:
        np.testing.assert_allclose(regimes[[f"{name}_lower", f"{name}_upper"]].T, [given[name]] * 2, atol=1e-9)
    assert (fit.states()["state"] == table["path"]).mean() > 0.98 and (fit.status == "converged").all()


def test_a_config_needs_only_the_table_and_gives_every_answer(run, table):
    table[["y"]].to_csv("data.csv", index=False)
    lines = ["[given]", "transition = [[0.97, 0.03], [0.15, 0.85]]", "mean = [0, -6]", "sd = [1, 2]"]
    Path("given.toml").write_text("\n".join([*lines, "[model]", "initial = 'stationary'"]))
    run("fit data.csv -o run.nc --config given.toml")
    for command in ("summary", "diagnose", "check", "latest", "states", "forecast --steps 2"):
        run(f"{command} run.nc" + " -o out.csv" * command.startswith(("states", "forecast")))
    fit = gpuhmm.load("run.nc")
    assert fit.config["given"]["mean"] == [0, -6] and fit.posterior["k"].size == 1
    np.testing.assert_allclose(fit.stored.parameters(0).start, [5 / 6, 1 / 6], rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "keys", "message"),
    [
        (Gaussian(), {"given": {"transition": [[0.9, 0.3], [0.5, 0.5]]}}, "must sum to 1 for each state, not 1.2"),
        (Gaussian(), {"given": {"initial": [1.5, -0.5]}}, "must be probabilities"),
        (Gaussian(), {"given": {"transition": [[1, 0, 0], [0, 1, 0]]}}, "a row of 2 numbers"),
        (Gaussian(), {"given": {"mean": [0, 1]}, "states": 3}, "for 2 states, but the model has 3"),
        (Gaussian(), {"given": {"mean": 3}}, "a list with an entry for each state"),
        (Gaussian(), {"given": {"mean": ["low", "high"]}}, "must hold numbers"),
        (Gaussian(), {"given": {"mean": [[0, 1], [1, 2]]}}, "must have one number for each state"),
        (Gaussian(), {"given": {"sd": [1, 0]}}, "sd must be positive"),
        (Gaussian(), {"given": {"mean": [1, np.nan]}}, "mean must be finite"),
        (Gaussian(), {"given": {"variance": [1, 2]}}, "'variance' can't be given.*mean.*sd"),
        (Gaussian(vary="level"), {"given": {"sd": [1, 2]}}, "can't go with vary"),
        (Gaussian(shared="sd"), {"given": {"sd": [1, 2]}}, "sd is shared, but its given values differ"),
        (hamilton(), {"given": {"coefficient": [1, 2]}}, "must have 2 lags for each state.*set `order`"),
        (Gamma(), {"given": {"zero_mass": [0, 2]}}, "from 0 to 1"),
        (Categorical(), {"given": {"probability": [[0.5, 0.5]] * 2}}, "has 2 symbols, but the data has 3"),
        (Gaussian(), {"given": TWO, "initial": "stationary"}, "or with a stationary start"),
        (Gaussian(), {"given": TWO, "forbidden": [[0, 1]]}, "can't go with forbidden"),
        (hamilton(), {"states": 7}, "343 histories of states; the limit is 256"),
        (hamilton(), {"states": 2, "durations": "negative_binomial"}, "can't go with durations"),
        (Product({"*": hamilton()}), {"states": 2}, "for one value column"),
    ],
)
def test_what_cannot_be_given_or_combined_is_refused(family, keys, message):
    with pytest.raises(InputError, match=message):
        gpuhmm.fit(1.0 + np.arange(30) % 3, FiniteHMM(family, **keys))


def test_hamiltons_form_is_for_the_finite_model_with_no_terms():
    with pytest.raises(InputError, match="is for the finite model"):
        gpuhmm.fit(np.arange(9.0), lags_of="deviations")
    with pytest.raises(InputError, match="can't go with covariate"):
        Autoregressive(lags_of="deviations", covariate="x")


def test_hamiltons_form_is_recovered_from_the_command_line(run, table):
    noise = np.zeros(len(table))
    for step, shock in enumerate(np.random.default_rng(1).normal(size=len(table))):
        noise[step] = 0.9 * noise[step - 1] - 0.3 * noise[step - 2] + shock
    pd.DataFrame({"y": 4 * table["path"] + noise}).to_csv("data.csv", index=False)
    run("fit data.csv -o run.nc --model finite --states 2 --order 2 --lags-of deviations")
    fit = gpuhmm.load("run.nc")
    found = fit.regimes()[["mean", "sd", "coefficient[1]", "coefficient[2]"]]
    np.testing.assert_allclose(found, [[0, 1, 0.9, -0.3], [4, 1, 0.9, -0.3]], atol=0.2)
    assert fit.check()["autocorrelation_p"].item() > 0.01 and (fit.states()["state"] == table["path"]).mean() > 0.95


@pytest.mark.parametrize(
    "given", [{"initial": [1 / 3] * 3}, {"transition": 0.05 + 0.85 * np.eye(3)}, {"sd": [1, 1, 1]}]
)
def test_states_that_the_given_values_do_not_tell_apart_are_in_order_of_level(given):
    values = np.random.default_rng(0).normal(np.tile(np.repeat([0, 4, 8], 20), 10))
    regimes = gpuhmm.fit(values, given=given, progress=False).regimes()
    np.testing.assert_allclose(regimes[["mean_lower", "mean_upper"]].T, [[0, 4, 8]] * 2, atol=0.4)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize(
    ("family", "name", "values"),
    [
        (Gamma(), "shape", [5, 40]),
        (Gaussian(), "sd", [0.45, 3.2]),
        (gpuhmm.StudentT(), "scale", [0.45, 3.2]),
        (Gaussian(covariance="diagonal"), "mean", [[np.nan, 1], [np.nan, 20]]),
        (Autoregressive(lags_of="deviations", shared="none"), "sd", [0.45, 3.2]),
    ],
)
def test_any_given_parameter_finds_its_own_state(table, family, name, values, order):
    random = np.random.default_rng(0)
    path = table["path"].to_numpy()
    data = random.gamma(np.array([5, 40])[path], np.array([0.2, 0.5])[path])
    data += 300 * path * (name in ("sd", "scale"))  # far from where the free parameters start
    data = np.column_stack([random.normal(size=len(path)), data]) if name == "mean" else data
    fit = gpuhmm.fit(data, FiniteHMM(family, given={name: np.array(values)[order]}), progress=False)
    assert (fit.states()["state"] == np.array(order)[path]).mean() > 0.99


def test_symbols_that_the_model_rules_out_or_lacks():
    given = {"initial": [1, 0], "transition": [[0.9, 0.1], [0, 1]], "probability": np.eye(2)}
    fit = gpuhmm.fit({"good": list("aabb"), "bad": list("aabba")}, family="categorical", given=given, progress=False)
    assert list(fit.failures) == ["bad"] and "no path leads to the value at series 'bad', row" in fit.failures["bad"]
    assert fit.score({"good": list("bcb")}, by="step")["observed"].tolist() == [True, False, True]


def test_hamiltons_form_with_one_state_is_an_autoregression(backend):
    values = np.random.default_rng(0).normal(size=50)
    given = {"initial": [1], "transition": [[1]], "mean": [0.5], "sd": [2], "coefficient": [[0.3, 0.1]]}
    fit = gpuhmm.fit(values, FiniteHMM(hamilton(), given=given), backend=backend, progress=False)
    exact = stats.norm.logpdf(np.convolve(values - 0.5, [1, -0.3, -0.1], "valid"), scale=2).sum()
    assert fit.posterior["log_likelihood"].item() == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("family", [hamilton(), Gaussian()])
def test_known_states_go_with_rows_that_the_sampler_completes(table, family):
    data = table.assign(k=np.array(["calm", "deep"])[table["path"]], z=table["z"].mask(table.index == 7))
    data.loc[table.index % 10 > 0, "k"] = None
    columns = ["y"] if family.earlier_states else ["y", "z"]
    fit = gpuhmm.fit(data[[*columns, "k"]], FiniteHMM(family, states=2, known="k"), value=columns, progress=False)
    assert ((fit.states()["state"] == "deep") == table["path"]).mean() > 0.98
