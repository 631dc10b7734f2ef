"""Living with a fit: filtered states, later data, updates, checks and names."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.special import gammaln, logsumexp

import gpuhmm
from gpuhmm import FiniteHMM, Gaussian, InputError, TelescopingHMM
from gpuhmm.inference import walks
from gpuhmm.results.convergence import failed_criteria
from tests import enumeration
from tests.samples import EVERY, ragged, regimes
from tests.switching import MODELS, TINY, columns_for
from tests.test_released import RELEASED

SHORT = {"chains": 2, "warmup": 100, "draws": 100, "parameter_draws": 40, "backend": "cpu", "progress": False}
QUIET = {"backend": "cpu", "progress": False}


def dated(values, first=0, **columns):
    return pd.DataFrame(
        {"date": pd.date_range("2020-01-01", periods=first + len(values))[first:], "y": values, **columns}
    )


def path_chances(fit, table):
    """Under the fit's one stored draw: every path, and its log probability jointly with the values up to each step."""
    draw, matched = fit.stored.parameters(0), fit.stored.matched(0)
    k, rows = draw.k[0], fit.stored.data(0).covariates
    paths, slopes = np.array(list(itertools.product(range(k), repeat=len(table)))), fit.stored.encoder(0).slopes
    moves = (
        slopes.matrices(draw.states, fit.stored.priors(0), rows.values)
        if slopes
        else np.tile(draw.transitions.reshape(k, k), (len(table), 1, 1))
    )
    firsts = np.diff(table["sequence"], prepend=-1) != 0
    chances = np.where(firsts, draw.start[paths], moves[np.arange(len(table)), np.roll(paths, 1, axis=1), paths])
    with np.errstate(divide="ignore"):
        logs = np.log(chances) + np.nan_to_num(
            stats.norm.logpdf(table["y"].to_numpy(), draw.emission["mean"][paths, 0], draw.emission["sd"][paths, 0])
        )
    return matched.labels[paths], np.cumsum(logs, axis=1), draw


@pytest.mark.parametrize("name", ["left to right", "driven", "priors"])
def test_filtered_states_step_scores_and_the_likeliest_path_match_enumeration(name, monkeypatch):
    monkeypatch.setattr(walks, "WINDOW", 2)
    table = columns_for(MODELS[name], TINY.assign(y=TINY["y"].mask(TINY.index == 1)))
    for seed in range(4):
        fit = gpuhmm.fit(table, MODELS[name], chains=1, warmup=30, draws=1, seed=seed, **QUIET)
        paths, logs, _ = path_chances(fit, table)
        weights, states = np.exp(logs - logsumexp(logs, axis=0)), fit.states(filtered=True, probabilities=True)
        np.testing.assert_allclose(
            states[["p_0", "p_1", "p_2"]], np.einsum("pt,ptk->tk", weights, np.eye(3)[paths]), atol=1e-4
        )
        changes = (weights * (paths != np.roll(paths, 1, axis=1))).sum(axis=0) * (table["sequence"].diff() == 0)
        np.testing.assert_allclose(states["change_prob"], changes, atol=1e-4)
        totals = logsumexp(logs, axis=0) - np.log(3) * np.arange(len(table))[::-1]
        np.testing.assert_allclose(fit.score(table, by="step")["log_likelihood"], np.diff(totals, prepend=0), atol=1e-4)
        assert fit.likeliest_path()["state"].tolist() == paths[logs[:, -1].argmax()].tolist()


def test_step_scores_of_data_that_follows_on_are_ratios_of_evidence():
    model = TelescopingHMM(
        Gaussian(mean=0.0, mean_weight=0.1, shape=3.0, scale=1.0), k_max=12, alpha=0.7, stickiness=2.0, merge=False
    )
    values = np.array([-2.0, -1.2, 2.3, 1.0, np.nan, 1.5, -4.0])
    fit = gpuhmm.fit(dated(values[:4]), model, chains=200, warmup=100, draws=200, parameter_draws=10_000, **QUIET)
    evidences = np.log([enumeration.posterior(model, [values[:count, None]])[2] for count in (4, 6, 7)])
    np.testing.assert_allclose(
        fit.score(dated(values[5:], 5), by="step")["log_likelihood"], np.diff(evidences), atol=0.08
    )


def log_evidence(values, family):
    """Of one Gaussian state under its conjugate prior, whose mean is 0."""
    weight, shape = family.mean_weight + len(values), family.shape + len(values) / 2
    scale = family.scale + (values @ values - values.sum() ** 2 / weight) / 2
    normal = 0.5 * np.log(family.mean_weight / weight) - len(values) / 2 * np.log(2 * np.pi)
    return normal + gammaln(shape) - gammaln(family.shape) + family.shape * np.log(family.scale) - shape * np.log(scale)


def test_long_new_data_and_a_new_regime_get_their_true_scores():
    family, random = Gaussian(mean=0.0, mean_weight=0.01, shape=2.0, scale=2.0), np.random.default_rng(0)
    old, new = random.normal(size=20), random.normal(1, 1.5, 2000)
    fit = gpuhmm.fit(old, FiniteHMM(family, states=1), **QUIET)
    exact = log_evidence(np.append(old, new), family) - log_evidence(old, family)
    assert (
        abs(fit.score(new)["log_likelihood"][0] - exact)
        < 1.5
        < exact - fit.score(new, refit=False)["log_likelihood"][0]
    )

    old, new, model = (
        random.normal(size=2000),
        random.normal(25, 1, 30),
        TelescopingHMM(family, alpha=2.0, stickiness=20.0),
    )
    fit = gpuhmm.fit(dated(old), model, **QUIET)
    before, after = (enumeration.log_path_prior(model, lengths) for lengths in ([2000], [2000, 30]))
    exact = after - before + log_evidence(new, family)
    assert (
        abs(fit.score(dated(new, 2000))["log_likelihood"][0] - exact)
        < 1.5
        < exact - fit.score(dated(new, 2000), refit=False)["log_likelihood"][0]
    )


@pytest.fixture(scope="module")
def returns():
    random = np.random.default_rng(0)
    path = np.repeat([1, 0, 1, 0, 1, 0], [150, 200, 100, 200, 100, 250])
    return gpuhmm.fit(dated(random.normal(0, np.array([0.5, 2])[path])), **QUIET), path


def test_new_data_that_follows_on_goes_on_from_the_last_state(returns):
    fit, path = returns
    assert fit.states()["state"].iloc[-1] == 0
    following, afresh = (fit.decode(dated([0.9], first), probabilities=True) for first in (1000, 0))
    assert following["p_0"][0] > 0.95 and afresh["p_0"][0] < 0.8
    assert fit.decode([0.9], follows=True, probabilities=True)["p_0"][0] > 0.95
    assert fit.decode(dated([0.9], 1400), probabilities=True)["p_0"][0] < following["p_0"][0] - 0.1
    assert fit.score(dated([0.1], 1000))["log_likelihood"][0] > fit.score(dated([0.1]))["log_likelihood"][0] + 0.3
    calm, after = fit.forecast(1, probabilities=True), fit.forecast(1, data=dated([4.0, -5], 1000), probabilities=True)
    assert calm["p_0"][0] > 0.95 and after["p_1"][0] > 0.9 and (after["time"] - calm["time"])[0].days == 2
    assert after["q95"][0] > 3 * calm["q95"][0]


def test_filtered_states_dont_look_ahead(returns):
    fit, path = returns
    calm, wild = (fit.decode(dated([0.3, 1.2, last], 1000), filtered=True, probabilities=True) for last in (0.0, 9.0))
    pd.testing.assert_frame_equal(calm[:2], wild[:2])
    assert fit.decode(dated([0.3, 1.2, 9.0], 1000), probabilities=True)["p_1"][1] > wild["p_1"][1] + 0.2
    smoothed, filtered = (fit.states(filtered=filtered, probabilities=True) for filtered in (False, True))
    assert 0.95 < (filtered["state"] == path).mean() < (smoothed["state"] == path).mean()
    np.testing.assert_allclose(filtered["p_0"] + filtered["p_1"], 1, atol=2e-4)


def test_episodes_names_and_time_units(returns, run):
    fit, path = returns
    episodes, table = fit.episodes(), fit.regimes()
    assert (
        episodes["state"].tolist() == [1, 0] * 3
        and episodes["length"].sum() == len(path)
        and (episodes["certainty"] > 0.95).all()
    )
    assert ((episodes["end"] - episodes["start"]).dt.days + 1 == episodes["duration"]).all() and set(
        table["time_unit"]
    ) == {"days"}
    weekly = gpuhmm.fit(dated(np.repeat([0.0, 5], 350) + np.sin(np.arange(700) ** 2))[::7], **SHORT).regimes()
    np.testing.assert_allclose(weekly["dwell_time"], 7 * weekly["dwell"])
    fit.save("run.nc")
    run(["name", "run.nc", "0=calm", "1=<wild> $^$"])
    named = gpuhmm.load("run.nc")
    for answer in (
        named.regimes(),
        named.states(),
        named.episodes(),
        named.likeliest_path(),
        named.paths(),
        named.simulate(),
    ):
        assert set(answer["state"]) == {"calm", "<wild> $^$"}
    assert named.with_names({"calm": "quiet"}).forecast(1, probabilities=True)["p_quiet"][0] > 0.95
    assert "no regime '7'" in run("name run.nc 7=x", code=2).err
    run("report run.nc -o run.html")
    page = Path("run.html").read_text()
    assert "&lt;wild&gt;" in page and "<wild>" not in page and "most likely has two regimes" in page
    assert page.index("Episodes") < page.index("Forecast") < page.index("Does the model fit?") < page.index("<details>")
    with pytest.raises(InputError, match="same name"):
        fit.with_names(["a", "a"])
    regimes_group = fit.to_arviz()["regimes"]
    np.testing.assert_allclose(regimes_group["spread"].median(["chain", "draw"]).squeeze(), [0.5, 2], rtol=0.1)


def test_scores_add_up_and_an_unfitted_name_gets_blanks(run):
    run("simulate -o data.csv --series 2 --length 200")
    run("fit data.csv -o run.nc")
    values = pd.read_csv("data.csv").groupby("series").head(12)
    new = pd.concat([values, values[:3].assign(series="other")]).assign(sequence=lambda table: table["t"] // 6)
    new.loc[new.index[3], "value"] = 30
    new.to_csv("new.csv", index=False)
    assert "no series 'other'" in run("score run.nc new.csv -o series.csv").err
    for by in ("sequence", "step"):
        run(f"score run.nc new.csv --by {by} -o {by}.csv")
    series, sequences, steps = (pd.read_csv(f"{by}.csv") for by in ("series", "sequence", "step"))
    assert series["log_likelihood"].isna().tolist() == [True, False, False] and len(sequences) == 5
    assert steps["log_likelihood"].idxmin() == 3 + 3
    for table in (sequences, steps):
        np.testing.assert_allclose(table.groupby("series")["log_likelihood"].sum(min_count=1), series["log_likelihood"])


@pytest.mark.parametrize("times", [pd.date_range("1990-01-01", periods=60, freq="QS"), 5 * np.arange(60)])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_few_new_rows_take_the_fits_time_step(times, count):
    table = pd.DataFrame({"t": times, "y": np.random.default_rng(0).normal(size=60)})
    fit = gpuhmm.fit(table[:-count], family="gaussian", **SHORT)
    assert fit.update(table[-count:], **QUIET).states()["time"].tolist() == table["t"].tolist()
    assert fit.decode(table[-count:])["time"].tolist() == table["t"].tolist()[-count:]


def test_an_update_keeps_the_numbers_and_finds_a_new_regime(run):
    random = np.random.default_rng(0)
    path = np.append(regimes(random, 600, 2, 0.03), [2] * 12)
    table = dated(random.normal(np.array([0.0, 6, -9])[path]))
    table[:600].to_csv("old.csv", index=False)
    table[600:].to_csv("new.csv", index=False)
    table.to_csv("all.csv", index=False)
    run("fit old.csv -o run.nc")
    run("update run.nc new.csv -o run2.nc")
    assert "already holds" in run("update run.nc all.csv -o run2.nc").err  # a file that has grown says the same
    updated, fresh = gpuhmm.load("run2.nc"), gpuhmm.fit("all.csv", **QUIET)
    assert (updated.states()["state"] == path).mean() > 0.99 and updated.summary()["sweeps"].item() < 1500
    np.testing.assert_equal(updated.tree.groups["resolved_priors"], fresh.tree.groups["resolved_priors"])
    np.testing.assert_allclose(updated.regimes()["mean"], fresh.regimes()["mean"][[1, 2, 0]], atol=0.15)
    later = updated.with_names({2: "crash"}).update(dated([-9.0], 615), progress=False)
    assert later.states()["state"].iloc[-1] == "crash" and later.states()["value"].isna().sum() == 3


@pytest.mark.parametrize(
    "name", ["telescoping-gaussian", "telescoping-categorical", "pooled-student_t", "infinite-poisson"]
)
def test_a_released_result_is_updated(name):
    old = gpuhmm.load(RELEASED / f"a28cd27/{name}.nc")
    table = pd.read_csv(
        RELEASED / f"a28cd27/{({'categorical': 'symbols', 'poisson': 'counts'}).get(name.split('-')[1], 'numbers')}.csv"
    )
    later, stamps = table.groupby("series").tail(5), old.stored.data(0).times
    later = later.assign(t=later["t"].astype(stamps.dtype) + 5 * (stamps[1] - stamps[0]))
    assert np.isfinite(old.score(later)["log_likelihood"]).all()
    assert old.update(later, progress=False).states()["prob"].notna().sum() == 170


def test_raising_the_budget_goes_on_with_the_unconverged_series(run, data_file, interrupt_at):
    line = "fit data.csv -o run.nc --family gaussian --parameter-draws 20 --backend cpu --max-sweeps"
    assert "over 0.05" in run(f"{line} 1500", code=1).err
    before = gpuhmm.load("run.nc")
    unconverged = (before.status == "not converged").to_numpy()
    assert "log-likelihood" in run("diagnose run.nc").out
    interrupt_at(500)
    run(f"{line} 6000", code=130)
    assert f"Going on with the {unconverged.sum()} series" in run(f"{line} 6000", code=1).err
    after = gpuhmm.load("run.nc")
    np.testing.assert_array_equal(*(fit.posterior["log_likelihood"][..., ~unconverged] for fit in (before, after)))
    assert unconverged.any() and (after.summary()["sweeps"][unconverged] > 1500).all()
    np.testing.assert_allclose(*(fit.posterior["log_likelihood"].mean(axis=(0, 1)) for fit in (before, after)), atol=5)
    assert (
        "already holds" in run(f"{line} 6000", code=1).err and "holds another result" in run(f"{line} 3000", code=2).err
    )


def test_a_failed_criterion_has_the_digits_to_show_it():
    assert (
        failed_criteria({"rhat": 1.0, "k_plus_error": 0.01, "chain_gap": 0.10004})
        == "the gap between chains' p(K+) is 0.10004, over 0.1"
    )


def test_the_check_passes_right_models_and_fails_wrong_ones():
    random, count = np.random.default_rng(0), 60
    levels = 4.0 * np.array([regimes(random, 600, 2, 0.04) for _ in range(count)])
    noise = random.normal(size=levels.shape)
    cases = {
        "": levels + noise,
        "autoregressive": levels + signal.lfilter([0.75**0.5], [1, -0.5], noise),
        "student_t": levels + random.standard_t(3, levels.shape),
        "regular": 4.0 * (np.arange(600) // 12 % 2) + noise,
    }
    for advice, data in cases.items():
        table = gpuhmm.fit(list(data), FiniteHMM(Gaussian(), states=2), **SHORT).check()
        assert (table["fits_well"] == (not advice)).mean() >= 0.9, advice
        assert table["advice"].str.contains(advice).mean() >= 0.8, advice


def test_the_check_passes_visits_that_short_sequences_cut_off():
    random = np.random.default_rng(0)
    members = [4.0 * regimes(random, 20, 2, 0.05) + random.normal(size=20) for _ in range(200)]
    assert gpuhmm.fit(members, FiniteHMM(Gaussian(), states=2), pooled=True, **SHORT).check()["fits_well"].item()


def test_the_check_passes_angles_in_either_convention():
    random = np.random.default_rng(0)
    angles = random.vonmises(2.5 * regimes(random, 600, 2, 0.05) - 2, 4)
    fit = gpuhmm.fit([angles, angles % (2 * np.pi)], FiniteHMM(states=2), family="von_mises", **SHORT)
    assert fit.check()["fits_well"].all()


@pytest.mark.parametrize("family", ["gaussian", "poisson", "categorical", "autoregressive", "densities", "terms"])
def test_data_simulated_from_a_fit_has_normal_residuals_under_it(family):
    """With one stored draw, the simulation and the forecasts have the same parameters."""
    data = ragged(family, lengths=(1500,), states=2)["s0"]
    fit = gpuhmm.fit(data, TelescopingHMM(EVERY[family], k_max=3), chains=1, warmup=100, draws=1, **QUIET)
    values = fit.simulate().filter(like="value").apply(lambda own: own.cat.codes if own.dtype == "category" else own)
    observed = fit.tree.groups["observed_data"]
    observed["value"] = observed["value"]._replace(values=values.to_numpy(float))
    for _, scores in gpuhmm.Fit(fit.tree).residuals().filter(like="residual").items():
        assert scores.notna().mean() > 0.5 and stats.kstest(scores.dropna(), "norm").pvalue > 1e-4
        assert abs(scores.autocorr()) < 0.12


def test_a_pooled_fit_keeps_its_members(run):
    run("simulate -o data.csv --series 5 --length 80")
    run("fit data.csv -o run.nc --pooled")
    fit = gpuhmm.load("run.nc")
    for answer in (fit.states, fit.episodes, fit.likeliest_path, fit.residuals, lambda series: fit.forecast(2, series)):
        assert set(answer(["s2", "s4"])["sequence"]) == {"s2", "s4"}
    pd.testing.assert_series_equal(fit.states("s4")["prob"], fit.states()["prob"][240:320].reset_index(drop=True))
    assert run("states run.nc --series s3").out.count("\n") == 81
    run("report run.nc -o run.html --series s5")
    assert "<h3>s5</h3>" in Path("run.html").read_text()
    later = pd.read_csv("data.csv").query("series == 's2' and t == 79").assign(t=80)
    assert fit.decode(later)["state"][0] == fit.states("s2")["state"].iloc[-1]
    assert fit.update(later, progress=False).states("s2")["time"].iloc[-1] == 80
    for command in (
        "check run.nc -o check.csv --residuals r.csv --simulated s.csv",
        "episodes run.nc",
        "paths run.nc",
        "paths run.nc --count 2",
        "check run.nc",
    ):
        run(command)
    assert pd.read_csv("check.csv")["fits_well"].dtype == bool
