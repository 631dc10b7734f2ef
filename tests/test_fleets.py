"""What many series, many chains and several fits say together."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import gpuhmm
from gpuhmm import Autoregressive, FiniteHMM, Gaussian, InputError, Mixture, TelescopingHMM
from gpuhmm.answers.fleet import groups
from gpuhmm.answers.fleet.courses import Course
from gpuhmm.answers.pointwise import pointwise
from gpuhmm.posterior.inferring import Case
from tests import enumeration
from tests.processes import assert_same_results
from tests.samples import regimes

SHORT = {"chains": 2, "warmup": 150, "draws": 100, "parameter_draws": 80, "backend": "cpu", "progress": False}
LENGTH = 300


@pytest.fixture(scope="module")
def fleet():
    """Series 0 to 19 follow two paths in turn, each in units of its own and up to a step late. The rest go alone."""
    random = np.random.default_rng(0)
    shared = [regimes(random, LENGTH + 1, 2, 0.04) for _ in range(2)]
    paths = [shared[number % 2][random.integers(2) :][:LENGTH] for number in range(20)]
    paths += [regimes(random, LENGTH, 2, 0.04) for _ in range(130)]
    data = {f"s{number}": random.normal(8 * path) * 10 ** random.uniform(-2, 2) for number, path in enumerate(paths)}
    return gpuhmm.fit(data, family="gaussian", **SHORT), data, paths


def test_latest_ends_where_the_episodes_do(fleet):
    fit, _, paths = fleet
    latest, last = fit.latest(within=1), fit.episodes().groupby("series", observed=True).tail(1).reset_index()
    assert latest["series"].tolist() == fit.series and (latest["time"] == LENGTH - 1).all()
    assert latest["state"].tolist() == last["state"].tolist() == [path[-1] for path in paths]
    assert latest["since"].tolist() == last["start"].tolist()
    assert latest["leave_prob"].median() == pytest.approx(0.04, abs=0.015)
    assert stats.kstest(latest["surprise"], "expon").pvalue > 0.001


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("size", [3.5, 40])
def test_a_last_value_is_judged_by_draws_that_have_not_seen_it(pooled, size):
    random = np.random.default_rng(0)
    data = {name: random.normal(size=60) for name in "ab"}
    data["a"][-1] = size
    model = FiniteHMM(Gaussian(), states=1) if size < 5 else TelescopingHMM(Gaussian())
    latest = gpuhmm.fit(data, model, pooled=pooled, progress=False).latest()
    assert latest["series"].tolist() == ["a", "b"]
    rest = np.concatenate([data["a"][:-1], data["b"] if pooled else []])
    expected = -np.log(2 * stats.t.sf((size - rest.mean()) / rest.std(ddof=1), len(rest)))
    assert latest["surprise"][0] > 6 if size > 5 else latest["surprise"][0] == pytest.approx(expected, abs=0.7)


def test_the_surprise_of_counts_and_symbols():
    counts = np.append(np.random.default_rng(0).poisson(3, 400), 9)
    found = gpuhmm.fit(counts, FiniteHMM(gpuhmm.Poisson(), states=1), progress=False).latest()["surprise"].item()
    assert found == pytest.approx(-np.log(2 * stats.poisson.sf(8, counts[:-1].mean())), abs=0.15)
    symbols = {"rare": list("a" * 150 + "c" * 140 + "b" * 10), "usual": list("b" * 10 + "c" * 140 + "a" * 150)}
    found = gpuhmm.fit(symbols, FiniteHMM(gpuhmm.Categorical(), states=1), progress=False).latest()["surprise"]
    np.testing.assert_allclose(found, [-np.log(10 / 300), 0], atol=0.25)


@pytest.mark.parametrize("anchors", [2048, 40])
def test_series_that_switch_together_share_a_group(fleet, monkeypatch, anchors):
    monkeypatch.setattr(groups, "MOST_ANCHORS", anchors)
    monkeypatch.setattr(groups, "CHUNK", 16)
    found = fleet[0].groups()["group"].to_numpy()
    assert {*found[:20:2], *found[1:20:2]} == {0, 1} and (found[:18] == found[2:20]).all()
    assert (found[20:] >= 0).sum() <= 2


def test_the_times_at_which_many_switch():
    random = np.random.default_rng(0)
    days = pd.bdate_range("2024-01-01", periods=200)
    paths = [(regimes(random, 200, 2, 0.01) + (np.arange(200) >= 120) * (number < 15)) % 2 for number in range(30)]
    each = {
        f"s{number}": pd.DataFrame({"time": days, "value": random.normal(8 * path)})
        for number, path in enumerate(paths)
    }
    for pooled in (False, True):
        [row] = gpuhmm.fit(each, family="gaussian", pooled=pooled, **SHORT).busy_times().to_dict("records")
        assert (row["time"], row["observed"]) == (days[120], 30) and 14 < row["switching"] < 19


def test_one_choice_serves_every_series_and_shard(run):
    random = np.random.default_rng(0)
    each = [random.normal(size=200).cumsum() * 0.2 + random.normal(size=200) for _ in range(3)]
    each += [random.poisson(3, 200), random.normal(size=200)]
    pd.concat(
        {f"s{number}": pd.DataFrame({"y": own}) for number, own in enumerate(each)}, names=["series", "t"]
    ).to_csv("data.csv")
    line = "fit data.csv --chains 2 --warmup 50 --draws 50 --backend cpu -o"
    run(f"{line} each.nc")
    run(f"{line} alike.nc --alike")
    for shard in (1, 2):
        run(f"{line} {shard}.nc --alike --shard {shard}/2")
    run("merge 1.nc 2.nc -o merged.nc")
    assert_same_results("merged.nc", "alike.nc")
    fit = gpuhmm.load("alike.nc")
    assert gpuhmm.load("each.nc").summary()["family"].nunique() > fit.summary()["family"].nunique() == 1
    assert (
        fit.update({"new": pd.DataFrame({"t": range(50), "y": random.poisson(3, 50)})}, progress=False)
        .summary()["family"]
        .nunique()
        == 1
    )


def test_the_report_opens_with_the_fleet(fleet, tmp_path):
    data = dict(list(fleet[1].items())[:24])
    data["<b>"] = np.append(fleet[1]["s99"][:-1], 100 * fleet[1]["s99"].max())
    gpuhmm.fit(data | {"none": [np.nan]}, family="gaussian", **SHORT).report(tmp_path / "page.html", "<b>")
    page = (tmp_path / "page.html").read_text()
    assert page.index("in order of group") < page.index("most need a look") < page.index("<table")
    assert "20 of them fall into two groups" in page and "each regime's density" in page
    assert re.search(r">&lt;b&gt;</a></b>: Its last value is far out", page) and "could not be fitted" in page


@pytest.mark.parametrize("lengths", [[12], [5, 7]])
def test_the_density_given_the_other_steps_is_a_ratio_of_likelihoods(backend, lengths):
    """The levels are so far apart that each state's probability is 0 or 1."""
    values = np.random.default_rng(0).normal(30 * np.array([0, 0, 0, 1, 0, 0, 1, 1, 1, np.nan, 1, 0]))
    table = pd.DataFrame({"y": values, "sequence": np.repeat(range(len(lengths)), lengths)})
    stored = gpuhmm.fit(table, FiniteHMM(Gaussian(scale=1.0), states=3), **SHORT | {"parameter_draws": 4}).stored
    draws = stored.parameters(0)
    [(_, found)] = pointwise(stored, [Case(stored.data(0), 0, draws)], False, backend)

    def log_likelihood(own, values):
        densities = np.nan_to_num(stats.norm.logpdf(values[:, None], own.states["mean"].T, own.states["sd"].T))
        total = 0
        for sequence in np.split(densities, np.cumsum(lengths)[:-1]):
            message = np.log(own.start) + sequence[0]
            for step in sequence[1:]:
                message = logsumexp(message[:, None], 0, own.transitions.reshape(3, 3).astype(float)) + step
            total += logsumexp(message)
        return total

    for draw in range(4):
        own = draws.select(np.array([draw]))
        without = [log_likelihood(own, np.where(np.arange(12) == step, np.nan, values)) for step in range(12)]
        np.testing.assert_allclose(
            found[:, draw], log_likelihood(own, values) - np.array(without) + 0 * values, atol=2e-3
        )


def exact_evidence(model, values):
    """Under the conjugate prior, a state's values are jointly Student-t. A missing one keeps its place in the path."""
    paths = enumeration.partitions(len(values))
    total = 0
    for path, prior in zip(paths, enumeration.path_priors(model, paths, [len(values)]).sum(axis=1), strict=True):
        for own in (values[(path == state) & ~np.isnan(values)] for state in range(path.max() + 1)):
            prior *= stats.multivariate_t.pdf(own, 0 * own, (np.eye(len(own)) + 2) / 3, 6) if len(own) else 1
        total += prior
    return np.log(total)


def test_compare_agrees_with_exact_leave_one_out():
    values = np.array([-1.2, -0.8, -1.0, 1.1, 1.4, 0.7])
    family = Gaussian(mean=0, mean_weight=0.5, shape=3.0, scale=1.0)
    models = {"hmm": TelescopingHMM(family, k_max=6, merge=False), "mixture": Mixture(family, k_max=6)}
    settings = {"chains": 40, "warmup": 200, "draws": 2000, "parameter_draws": 40_000, "progress": False}
    first, second = (gpuhmm.fit(values, model, **settings) for model in models.values())
    table = first.compare(second, names=list(models)).set_index("fit")
    for name, model in models.items():
        left_out = [exact_evidence(model, np.where(np.arange(6) == step, np.nan, values)) for step in range(6)]
        assert table["elpd"][name] == pytest.approx(6 * exact_evidence(model, values) - sum(left_out), abs=0.06)
    assert table["difference"].tolist() == [0, pytest.approx(table["elpd"].min() - table["elpd"].max())]
    assert table["difference"].min() < -0.3 and table["difference_se"].iloc[1] > 0


def test_compare_from_the_command_line(run):
    random = np.random.default_rng(0)
    each = {name: pd.DataFrame({"y": random.poisson(20 + 30 * regimes(random, 150, 2, 0.05))}) for name in "ab"}
    table = pd.concat(each, names=["series", "t"])
    table.to_csv("data.csv")
    table.assign(y=table["y"] + 1).to_csv("other.csv")
    flags = {"two": "--family gaussian", "pooled": "--family gaussian --pooled", "counts": "--family poisson"}
    flags |= {"one": "--family gaussian --model finite --states 1", "lag": "--order 1", "window": "--window 8"}
    for name, own in flags.items():
        run(f"fit data.csv -o {name}.nc --warmup 100 --draws 100 {own}")
    run("fit other.csv -o other.nc --warmup 10 --draws 10 --family gaussian")
    run("compare one.nc two.nc pooled.nc -o table.csv")
    found = pd.read_csv("table.csv")
    assert found["series"].tolist() == list("aaabbb") and found["fit"][2::3].tolist() == ["one.nc"] * 2
    assert (found["difference"][2::3] < -5 * found["difference_se"][2::3]).all() and (found["steps"] == 150).all()
    run("compare two.nc lag.nc -o table.csv")
    assert pd.read_csv("table.csv")[["steps", "given"]].drop_duplicates().to_numpy().tolist() == [[149, "past"]]
    assert "Over all 2 series" in run("compare two.nc one.nc").out
    for other, reason in {
        "counts": "density where",
        "window": "windows",
        "other": "different data",
        "two": "name",
    }.items():
        assert reason in run(f"compare two.nc {other}.nc", code=2).err


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", [Gaussian(mean=100, mean_sd=20), Autoregressive()], ids=["levels", "lags"])
def test_arviz_gets_one_series_likelihood_and_predictions(fleet, family):
    import arviz
    from matplotlib import pyplot

    values = np.random.default_rng(0).normal(8 * fleet[2][0])
    values[5] = np.nan
    fit = gpuhmm.fit({"a": values, "b": values}, family=family, **SHORT)
    found = fit.to_arviz("b")
    has_lags = isinstance(family, Autoregressive)
    assert found["log_likelihood"]["value"].shape == (2, 34, LENGTH - 1 - 2 * has_lags)
    assert ("earlier steps" in found["log_likelihood"].attrs["given"]) == has_lags
    assert arviz.loo(found).elpd_loo == pytest.approx(fit.compare(fit, series="b")["elpd"][0], abs=3)
    assert found["posterior_predictive"]["value"].median() == pytest.approx(4, abs=4)
    if not has_lags:
        firsts = found["prior_predictive"]["value"].to_numpy()[0, :, 0, 0]
        assert stats.kstest(firsts, "norm", (100, 20)).pvalue > 0.001
    for group in ("posterior", "prior"):
        arviz.plot_ppc(found, num_pp_samples=2, group=group)
    pyplot.close("all")


def test_many_chains_are_grouped_by_the_mode_that_they_found(run):
    """Two states can't hold three levels, so the middle one joins either neighbour."""
    values = np.random.default_rng(0).normal(np.repeat([0, 10, 20], 100))
    halves = [FiniteHMM(Gaussian(), states=2), FiniteHMM(Gaussian(), states=3)]
    split, whole = (gpuhmm.fit(values, model, chains=256, warmup=100, draws=50, progress=False) for model in halves)
    table = split.modes()
    assert len(table) == 2 and table["chains"].sum() == 256
    assert {re.findall(r"\d+%", own)[0] for own in table["levels"]} == {"33%", "67%"}
    for row in table.itertuples():
        assert split.chain_log_likelihoods("series")[row.example_chain] == pytest.approx(row.log_likelihood, abs=1)
    assert whole.modes()["share"][0] > 0.7
    assert split.regime_diagnostics()["rhat"].max() > 1.1
    split.save("run.nc")
    assert "found 2 modes" in run("diagnose run.nc").out
    run("diagnose run.nc --modes modes.csv --regimes regimes.csv")
    assert len(pd.read_csv("modes.csv")) == 2 and len(pd.read_csv("regimes.csv")) == 6


def test_chains_that_mix_have_one_mode(fleet):
    fit = gpuhmm.fit(fleet[1]["s0"], family="gaussian", chains=256, warmup=200, draws=50, progress=False)
    assert fit.modes()["share"].tolist() == [1]
    table = fit.regime_diagnostics()
    assert table["rhat"].max() < 1.1 and table["bulk_ess"].min() > 100


def test_the_commands_write_their_tables(run, fleet):
    fleet[0].save("run.nc")
    run("latest run.nc -o latest.csv --series s1 --series s2")
    assert pd.read_csv("latest.csv")["series"].tolist() == ["s1", "s2"]
    run("groups run.nc -o groups.csv --times times.csv")
    assert len(pd.read_csv("groups.csv")) == 150 and "switching" in pd.read_csv("times.csv")
    with pytest.raises(InputError, match="tolerance"):
        fleet[0].groups(tolerance=-1)


def test_blanks_hide_no_outlier_and_are_not_taken_for_news(tmp_path):
    random = np.random.default_rng(0)
    base = np.repeat([0, 6, 0, 6, 0.0], 20)
    data = {f"s{number}": np.r_[random.normal(base), 100, [np.nan] * 5] for number in range(10)}
    fit = gpuhmm.fit(data | {"none": [np.nan] * 106}, family="gaussian", progress=False)
    latest = fit.latest().set_index("series")
    assert (latest["surprise"][list(data)] > 6).all() and (latest["last_seen"][list(data)] == 100).all()
    assert latest.loc["none"][["last_seen", "state", "surprise"]].isna().all() and len(fit.groups()) == 11
    after_a_gap = gpuhmm.fit(np.r_[random.normal(base), np.nan, 40], family="autoregressive", **SHORT)
    assert after_a_gap.latest()["surprise"].isna().all()
    pooled = gpuhmm.fit(
        {
            "a": base + random.normal(size=100),
            "quiet": np.r_[random.normal(base[:50]), [np.nan] * 50],
            "none": [np.nan] * 100,
        },
        pooled=True,
        **SHORT,
    )
    assert pooled.latest()["state"].isna().tolist() == [False, False, True] and pooled.groups()["switches"][2] == 0
    pooled.report(tmp_path / "page.html")
    assert "<b>quiet</b>: It has had no value since 49." in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("count", "steps", "visit"), [(100, 1000, 3), (500, 2000, 10)])
def test_a_short_visit_that_coincides_by_chance_makes_no_group(count, steps, visit):
    random = np.random.default_rng(0)
    every = []
    for number in range(count):
        changes = np.zeros(steps)
        changes[random.integers(steps // 2) + np.array([0, min(random.geometric(1 / visit), 99)])] = 1
        every.append(Course(str(number), np.arange(steps), changes, changes))
    assert (groups.Switches(every, 2).groups() >= 0).mean() <= 0.01


def test_an_outlier_that_a_model_cannot_reach_counts_against_it():
    values = np.random.default_rng(0).normal(np.repeat([0.0, 20], [1500, 300]))
    values[700] = 20
    one_way, free = (
        gpuhmm.fit(values, FiniteHMM(Gaussian(), states=2, left_to_right=way), **SHORT) for way in (True, False)
    )
    table = one_way.compare(free).set_index("fit")
    assert (table["steps"] == 1800).all() and table["difference"]["0"] < -120
