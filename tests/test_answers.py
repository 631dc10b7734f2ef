"""States, scores and forecasts, against enumeration, hmmlearn and known truths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import gpuhmm
from gpuhmm import Categorical, FiniteHMM, Gaussian, InfiniteHMM, InputError, Mixture, Poisson, TelescopingHMM
from gpuhmm.inference import replay
from gpuhmm.posterior.windows import StoredDraws
from gpuhmm.simulation import simulate
from tests import enumeration, reference
from tests.samples import FAMILIES, ragged

pytestmark = pytest.mark.usefixtures("no_pilots")

TINY = np.array([[-2.0], [-1.2], [np.nan], [2.3], [1.0]])
NEW = np.array([[1.5], [-4.0]])
PRIOR = Gaussian(mean=0.0, mean_weight=0.1, shape=3.0, scale=1.0)
MODELS = [
    TelescopingHMM(PRIOR, k_prior={"poisson": 2}, k_max=12, alpha=0.7, stickiness=2.0, merge=False),
    InfiniteHMM(PRIOR, alpha=1.5, gamma=1.0, stickiness=2.0, merge=False),
    FiniteHMM(PRIOR, states=3, alpha=0.7, stickiness=2.0),
    Mixture(PRIOR, k_prior={"poisson": 2}, k_max=12, alpha=0.7),
]
DRAWS = 40_000  # nearly independent, so a probability's standard error is at most about 0.003
TOLERANCE = 0.012


def tiny_fit(model, backend, data=TINY):
    return gpuhmm.fit(
        data, model, chains=400, warmup=200, draws=500, parameter_draws=DRAWS, backend=backend, progress=False
    )


def partitions_of(model):
    paths = enumeration.partitions(len(TINY))
    weights = enumeration.path_priors(model, paths, [len(TINY)]).sum(axis=1) * enumeration.likelihoods(
        PRIOR, paths, [TINY]
    )
    return paths, weights / weights.sum()


def block_means(paths):
    """Each point's posterior mean level, given the partition."""
    together = (paths[:, :, None] == paths[:, None, :]) & ~np.isnan(TINY[:, 0])
    return together @ np.nan_to_num(TINY[:, 0]) / (together.sum(axis=2) + PRIOR.mean_weight)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.kind)
def test_label_free_answers_match_enumeration(model, statistical_backend):
    fit, (paths, weights) = tiny_fit(model, statistical_backend), partitions_of(model)
    together = np.einsum("p,pst->st", weights, paths[:, :, None] == paths[:, None, :])
    np.testing.assert_allclose(fit.cosegmentation(), together, atol=TOLERANCE)
    states = fit.states()
    np.testing.assert_allclose(states["change_prob"], [0, *(1 - np.diag(together, 1))], atol=TOLERANCE)
    np.testing.assert_allclose(states["level"], weights @ block_means(paths), atol=3 * TOLERANCE)
    evidences = [enumeration.posterior(model, sequences)[2] for sequences in ([TINY, NEW], [TINY])]
    assert fit.score(NEW)["log_likelihood"][0] == pytest.approx(np.log(evidences[0] / evidences[1]), abs=0.08)
    gap = np.full((1, 1), np.nan)
    longer = enumeration.partitions(len(TINY) + 1)
    joint = enumeration.path_priors(model, longer, [6]).sum(axis=1) * enumeration.likelihoods(
        PRIOR, longer, [np.vstack([TINY, gap])]
    )
    last = (longer[:, -1:] == longer[:, :-1]) & ~np.isnan(TINY[:, 0])
    mean = joint @ (last @ np.nan_to_num(TINY[:, 0]) / (last.sum(axis=1) + PRIOR.mean_weight)) / joint.sum()
    assert fit.forecast(1)["mean"][0] == pytest.approx(mean, abs=4 * TOLERANCE)


def test_state_probabilities_match_enumeration(statistical_backend):
    """The two values are so far apart that, given two states, each is in its own."""
    family = Gaussian(mean=0.0, mean_weight=0.001, shape=500.0, scale=500.0)
    model, data = (
        TelescopingHMM(family, k_max=12, alpha=0.5, stickiness=1.0, merge=False),
        np.array([-5, np.nan, np.nan, 5, np.nan]),
    )
    paths = enumeration.partitions(len(data))
    paths = paths[(paths.max(axis=1) == 1) & (paths[:, 3] == 1)]  # their likelihoods are all the same
    weights = enumeration.path_priors(model, paths, [len(data)]).sum(axis=1)
    found = tiny_fit(model, statistical_backend, data).state_probabilities(k_plus=2)
    np.testing.assert_allclose(found[:, 1], weights @ paths / weights.sum(), atol=TOLERANCE)


def test_paths_that_may_skip_a_state_are_noticed(statistical_backend, monkeypatch):
    monkeypatch.setattr(replay, "MOST_TRIES", 1)
    paths, weights = partitions_of(MODELS[0])
    changes = tiny_fit(MODELS[0], statistical_backend).states()["change_prob"][1:]
    assert np.abs(changes - weights @ (np.diff(paths) != 0)).max() > TOLERANCE


def log_likelihoods(fit, values):
    """Under each of the first series' stored draws, by the float64 reference."""
    parameters = StoredDraws(fit.tree).parameters(0)
    densities = reference.log_densities(fit.model.emission, values, parameters.emission, 0)
    states, rows = (
        np.cumsum(parameters.k) - parameters.k,
        np.split(parameters.rows(), np.cumsum(parameters.k * (parameters.k + 1))[:-1]),
    )
    with np.errstate(divide="ignore"):
        return [
            reference.sample_path(
                [np.log(own.reshape(-1, k), dtype=float)] * (len(values) + 1),
                densities[:, first : first + k],
                [0] * len(values),
            )[0]
            for first, k, own in zip(states, parameters.k, rows, strict=True)
        ]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_scores_as_the_reference_does_and_gives_every_answer(backend, family):
    data = ragged(family, lengths=(70, 25))
    fit = gpuhmm.fit(data["s0"], TelescopingHMM(FAMILIES[family]), chains=2, warmup=200, draws=3, backend="cpu")
    new = data["s1"].reshape(25, -1)
    expected = logsumexp(log_likelihoods(fit, new)) - np.log(6)
    assert fit.score(new, backend=backend)["log_likelihood"][0] == pytest.approx(expected, abs=2e-3)
    if backend == "cpu":
        for table in (
            fit.regimes(),
            fit.transitions(),
            fit.forecast(3),
            fit.states()[["prob", "change_prob"]],
            fit.decode(new)["prob"],
        ):
            assert len(table)
            assert table.notna().all(axis=None)
        assert fit.relabelled()["transition"].sum("to_state").values == pytest.approx(1)


def test_a_score_at_fixed_parameters_is_hmmlearns():
    hmm = pytest.importorskip("hmmlearn.hmm")
    values = 1e3 + 50 * simulate(2, 400, 3)["value"].to_numpy()
    fit = gpuhmm.fit(values[:400], FiniteHMM(states=3), chains=1, warmup=100, draws=1)
    parameters, peer = StoredDraws(fit.tree).parameters(0), hmm.GaussianHMM(3)
    peer.startprob_, peer.transmat_ = parameters.start.astype(float), parameters.transitions.reshape(3, 3).astype(float)
    peer.means_, peer.covars_ = parameters.emission["mean"], parameters.emission["sd"] ** 2
    assert fit.score(values[400:])["log_likelihood"][0] == pytest.approx(peer.score(values[400:, None]), abs=2e-3)
    best = fit.posterior["log_likelihood"].max()
    assert fit.summary()["bic"][0] + 2 * best == pytest.approx(
        peer.bic(values[:400, None]) + 2 * peer.score(values[:400, None])
    )


@pytest.fixture(scope="module")
def known():
    table = simulate(series=60, length=310, states=3, seed=1)
    past = table[table["t"] < 300]
    return (
        gpuhmm.fit(past, value="value", chains=8, warmup=200, draws=200, progress=False),
        past,
        table[table["t"] >= 300],
    )


def test_the_regimes_are_found_in_order_and_the_intervals_cover(known):
    """The tolerances are three standard errors; ten steps of one series are worth about three."""
    fit, past, future = known
    whole = past.groupby("series", observed=True)["state"].transform("nunique").to_numpy() == 3
    assert (fit.states()["state"].to_numpy() == past["state"].to_numpy())[whole].mean() >= 0.98
    regimes = fit.regimes(k_plus=3).query("series in @past.series[@whole].unique()")
    truths = {"mean": 4 * regimes["state"], "sd": 1, "dwell": 20}
    for name, truth in truths.items():
        assert ((regimes[f"{name}_lower"] <= truth) & (truth <= regimes[f"{name}_upper"])).mean() == pytest.approx(
            0.9, abs=0.07
        )
    forecast = fit.forecast(10)
    assert forecast["time"].tolist() == future["t"].tolist()
    inside = future["value"].reset_index(drop=True).between(forecast["q5"], forecast["q95"])
    assert inside.mean() == pytest.approx(0.9, abs=0.07)


def test_answers_dont_depend_on_the_batch(known, monkeypatch):
    fit, _, future = known
    together = fit.states().query("series == 's07'").to_numpy(), fit.forecast(2).query("series == 's07'").to_numpy()
    monkeypatch.setattr(replay, "BATCH_BYTES", 500_000)
    np.testing.assert_array_equal(fit.states("s07").to_numpy(), together[0])
    np.testing.assert_array_equal(fit.forecast(2, "s07").to_numpy(), together[1])
    with pytest.raises(InputError, match="no series 'other'"):
        fit.score(future.assign(series="other").head(10))


def test_a_rare_state_stands_apart_and_an_unseen_one_is_marked():
    values = np.append([-100, -101, -99], np.random.default_rng(0).normal(np.repeat([0, 6], 100)))
    fit = gpuhmm.fit(values, InfiniteHMM(Gaussian()), progress=False)
    assert fit.regimes()[["rare", "mean"]].round().to_numpy().tolist() == [
        [False, 0],
        [False, 6],
        [True, pytest.approx(-100, abs=5)],
    ]
    assert fit.decode([0.0, 0, 6, 6, 40, 40])["state"].tolist() == [0, 0, 1, 1, -1, -1]


@pytest.mark.parametrize(
    ("model", "prior"),
    [
        (MODELS[0], {"k_prior": {"geometric": 0.4}}),
        (replace(MODELS[1], gamma={"gamma": [2, 1]}), {"gamma": {"gamma": [2, 3]}}),
    ],
    ids=["k", "gamma"],
)
def test_reweighting_matches_enumeration(model, prior, statistical_backend):
    fit, exact = tiny_fit(model, statistical_backend), enumeration.posterior(replace(model, **prior), [TINY])[0]
    table = fit.sensitivity(**prior)
    np.testing.assert_allclose(table.filter(like="p_k_plus_").iloc[0], exact, atol=TOLERANCE)
    assert np.abs(fit.distribution().iloc[0] - exact).max() > 2 * TOLERANCE
    k, gamma = fit.posterior["k"], fit.posterior.get("gamma")
    weights = stats.geom.pmf(k, 0.4) / stats.poisson.pmf(k - 1, 2) if gamma is None else np.exp(-2.0 * gamma)
    assert table["weights_ess"][0] == pytest.approx(weights.sum() ** 2 / (weights**2).sum(), rel=1e-4)


def test_scoring_unseen_symbols():
    listed, bare = (
        gpuhmm.fit(list("abab" * 9), TelescopingHMM(Categorical(symbols=symbols)), warmup=99, draws=50)
        for symbols in (list("cba"), None)
    )
    assert np.isfinite(listed.score(list("abc"))["log_likelihood"][0])
    assert listed.forecast(2).sort_values("prob").groupby("step")["symbol"].last().tolist() == ["a", "b"]
    assert bare.score(list("abc"))["observations"].item() == 2
    with pytest.raises(InputError, match="row 2: 'd'"):
        listed.score(list("abd"))


def test_an_autoregression_is_forecast_across_a_last_gap():
    values = np.zeros(2000)
    for step, noise in enumerate(np.random.default_rng(0).normal(size=1999), 1):
        values[step] = 1 + 0.9 * values[step - 1] + noise
    values[-3:] = 20, np.nan, np.nan
    values[:-3] += (20 - values[-4]) * 0.9 ** np.arange(1997)[::-1]  # a smooth way up to 20
    fit = gpuhmm.fit(values, FiniteHMM(gpuhmm.Autoregressive(), states=1), warmup=50, draws=200)
    forecast = fit.forecast(2)
    np.testing.assert_allclose(forecast["mean"], 10 + 10 * 0.9 ** np.array([3, 4]), atol=0.6)
    np.testing.assert_allclose(
        forecast["q95"] - forecast["q5"], 3.29 * np.sqrt(np.cumsum(0.81 ** np.arange(4))[2:]), rtol=0.1
    )


def test_an_autoregression_has_no_forecast_from_new_data_that_is_all_gaps():
    values = np.random.default_rng(0).normal(size=60)
    fit = gpuhmm.fit({"a": values}, family="autoregressive", warmup=20, draws=20, progress=False)
    gaps = pd.DataFrame({"series": "a", "t": [0, 1, 2], fit.stored.columns[0]: np.nan})
    assert fit.forecast(2, data=gaps)["mean"].isna().tolist() == [True, True]


def test_counts_are_forecast_as_whole_numbers_at_the_next_dates():
    frame = {
        "time": np.arange("2020-01", "2023-01", dtype="datetime64[M]").astype("datetime64[s]"),
        "y": [3, 4, 5] * 12,
    }
    forecast = gpuhmm.fit(pd.DataFrame(frame), TelescopingHMM(Poisson())).forecast(2)
    assert forecast["time"].astype(str).tolist() == ["2023-01-01", "2023-02-01"]
    assert forecast["q50"].tolist() == [4, 4]


def test_an_autoregression_keeps_to_its_own_lags_and_a_sane_mean():
    values = np.random.default_rng(0).normal(size=300)
    frame = pd.DataFrame({"sequence": ["a"] * 299 + ["b"], "y": values})
    forecast = gpuhmm.fit(frame, TelescopingHMM(gpuhmm.Autoregressive(order=2))).forecast(100).set_index("sequence")
    assert (forecast.loc["a", "mean"].abs() < 0.5).all()
    assert forecast.loc["b", ["mean", "q50"]].isna().all(axis=None)


def test_new_data_takes_the_fits_time_step_and_must_be_the_same_variable():
    def table(step, count, name="wind"):
        return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=count, freq=step), name: np.sin(range(count))})

    fit = gpuhmm.fit(table("6h", 40), family="gaussian", warmup=20, draws=20)
    assert fit.decode(table("24h", 3))["value"].notna().tolist() == [True, False, False, False] * 2 + [True]
    assert len(fit.score(table("6h", 3, "gust"), value="gust")) == 1
    for new, message in ((table("1h", 3), "finer time step"), (table("6h", 3, "gust"), "the fit is of wind")):
        with pytest.raises(InputError, match=message):
            fit.score(new)


def test_a_wide_fit_scores_a_long_table_and_nothing_scores_zero():
    wide = pd.DataFrame({"a": np.sin(range(20)), "b": np.cos(range(20))})
    fit = gpuhmm.fit(wide, wide=True, family="gaussian", warmup=20, draws=20)
    scores = fit.score(pd.DataFrame({"series": ["a", "a", "b", "b"], "y": [0.5, 0.1, np.nan, np.nan]}))
    assert scores["log_likelihood"].tolist() == [fit.score(pd.DataFrame({"a": [0.5, 0.1]}))["log_likelihood"][0], 0]
    assert scores["per_observation"].isna().tolist() == [False, True]
