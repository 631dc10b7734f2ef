"""What a user says of the switching, through the command line and every answer."""

from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gpuhmm
from gpuhmm import FiniteHMM, Gaussian, InputError, TelescopingHMM
from tests.processes import assert_same_results
from tests.switching import MODELS, longer

SHORT = {"warmup": 100, "draws": 100, "parameter_draws": 80, "backend": "cpu", "progress": False}


def driven(length, seed=0):
    """Leaving the low state has the log odds −2 + 0.1·(x − 50) + [group = b], and leaving the high one −1 − 0.05·(x −
    50).
    """
    random = np.random.default_rng(seed)
    x, group, path = random.normal(50, 10, length), random.choice(["a", "b"], length), np.zeros(length, int)
    leaving = expit([-2 + 0.1 * (x - 50) + (group == "b"), -1 - 0.05 * (x - 50)]) > random.random(length)
    for step in range(1, length):
        path[step] = path[step - 1] ^ leaving[path[step - 1], step]
    return pd.DataFrame({"t": range(length), "y": 6.0 * path + random.normal(size=length), "x": x, "group": group})


def test_covariates_on_the_transitions(run):
    (table := driven(6000)).to_csv("data.csv", index=False)
    run(
        "fit data.csv -o run.nc --model finite --states 2 --transition-covariate x --transition-covariate group "
        "--parameter-draws 4000"  # the ends of a 99.9% interval need that many
    )
    run(
        "summary run.nc --slopes slopes.csv --transitions transitions.csv --stationary shares.csv --at x=70 --at "
        "group=b --interval 0.999"
    )
    slopes, transitions, shares = (pd.read_csv(f"{name}.csv") for name in ("slopes", "transitions", "shares"))
    assert slopes["covariate"].tolist() == ["x", "group=b"] * 2
    assert ((slopes["slope_lower"] < [0.1, 1, -0.05, 0]) & (slopes["slope_upper"] > [0.1, 1, -0.05, 0])).all()
    np.testing.assert_allclose(slopes["standard_slope"][::2], slopes["slope"][::2] * table["x"].std(ddof=0))
    leaving = expit([1, -2])
    for found, name, truth in ((transitions[1:3], "prob", leaving), (shares, "share", leaving[::-1] / leaving.sum())):
        lower, upper = found[f"{name}_lower"], found[f"{name}_upper"]
        assert ((lower < truth) & (truth < upper) & (upper - lower < 0.2)).all()
    assert "x = 70" in run("summary run.nc --at x=70").out
    for wrong, message in (
        ("z=1", "no covariate of the transitions"),
        ("x=far", "must be a number"),
        ("group=c", "one of a, b"),
    ):
        assert message in run(f"summary run.nc --at {wrong}", code=2).err

    fit, high = gpuhmm.load("run.nc"), int(table["y"].iloc[-1] > 3)
    assert fit.status.item() == "converged"
    for x in (20, 80):  # row t acts on the move into t
        ahead = fit.forecast(1, covariates=pd.DataFrame({"x": [x], "group": "a"}), probabilities=True)
        assert ahead[f"p_{1 - high}"][0] == pytest.approx(
            expit([-2 + 0.1 * (x - 50), -1 - 0.05 * (x - 50)])[high], abs=0.07
        )
    again = fit.simulate().assign(x=table["x"])
    entered = again[(again["state"].shift() == 0).fillna(False)].groupby("state")["x"].mean()
    assert entered[1] - entered[0] > 6
    assert (fit.likeliest_path()["state"] == (table["y"] > 3)).mean() > 0.99
    matplotlib.use("agg")
    assert [len(axes.lines) for axes in gpuhmm.plots.switching(fit, "x")] == [2, 2]
    run("report run.nc -o run.html")
    assert "What makes it switch" in Path("run.html").read_text()


@pytest.mark.parametrize(
    ("flags", "config", "message"),
    [
        ("--transition-covariate x", "", "First fit without it to find the number of regimes"),
        ("", "forbidden = [[0, 1]]", "is for the finite model"),
        ("--model infinite --known group", "", "finite and telescoping"),
        ("--model finite --states 2 --transition-covariate x", "initial = 'stationary'", "no stationary distribution"),
        ("--model finite --states 2", "initial = 'stationary'\nleft_to_right = true", "reachable from every other"),
        ("--model finite --states 2", "forbidden = [[0, 2]]", "from 0 to 1"),
        ("--model finite --states 2", "forbidden = [[0, 0], [0, 1]]", "every transition from state 0"),
        ("--model finite --states 2", "state_priors = [{mean = 0}, {}]", "name the family"),
        ("--model finite --states 2 --known group", "left_to_right = true", "must be 0 to 1"),
        ("--model finite --states 17 --transition-covariate x", "", "2 to 16"),
        ("--known absent", "", "no column 'absent'"),
    ],
)
def test_refusals(run, flags, config, message):
    driven(30).to_csv("data.csv", index=False)
    Path("model.toml").write_text(f"[model]\n{config}")
    assert message in run(f"fit data.csv -o run.nc --value y --config model.toml {flags}", code=2).err


def test_a_left_to_right_chain_keeps_its_numbers():
    path = np.repeat([0, 1, 2, 3], [20, 5000, 30, 200])
    fit = gpuhmm.fit(
        np.random.default_rng(0).normal(np.array([9.0, 0, 5, 0])[path]),
        FiniteHMM(Gaussian(), states=4, left_to_right=True),
    )
    assert fit.status.item() == "converged"
    assert (fit.states()["state"] == path).mean() > 0.999 and (
        fit.states(filtered=True)["state"] == path
    ).mean() > 0.995
    assert not np.tril(fit.transitions()["prob_upper"].to_numpy().reshape(4, 4), -1).any()
    assert (fit.paths(count=20).groupby("path")["state"].diff().dropna() >= 0).all()
    np.testing.assert_allclose(fit.stationary()["share"], [0, 0, 0, 1], atol=1e-9)


def test_forbidden_transitions_and_priors_give_the_numbers_their_meaning():
    random = np.random.default_rng(0)
    path = np.cumsum(random.random(900) < 0.05) % 3
    cycle = FiniteHMM(Gaussian(), states=3, forbidden=[[0, 2], [1, 0], [2, 1]])
    levels = gpuhmm.fit(random.normal(np.array([0.0, 10, 5])[path]), cycle).regimes()["mean"].round().tolist()
    assert levels in ([0, 10, 5], [10, 5, 0], [5, 0, 10])
    priors = [{"shape": 20.0, "scale": 20 * variance} for variance in (9, 1, 100)]
    fit = gpuhmm.fit(
        random.normal(0, np.array([3.0, 1, 10])[path]), FiniteHMM(Gaussian(), states=3, state_priors=priors)
    )
    assert fit.status.item() == "converged" and (fit.states()["state"] == path).mean() > 0.9


@pytest.mark.parametrize("resolution", [None, 1.0])
def test_priors_for_each_state_find_quiet_spells_in_rounded_data(resolution):
    """The sampler's occupancies must match the answers', which they wouldn't if the two rounded differently."""
    quiet = np.arange(600) // 50 % 2 == 0
    values = np.random.default_rng(0).normal(0, np.where(quiet, 0.5, 5)).round()
    priors = [{"mean": 0.0, "mean_sd": 0.1, "shape": 20.0, "scale": 20 * variance} for variance in (0.25, 25)]
    fit = gpuhmm.fit(values, FiniteHMM(Gaussian(resolution=resolution), states=2, state_priors=priors))
    states = fit.states(probabilities=True)
    assert fit.status.item() == "converged"
    assert ((states["state"] == 0) == quiet).mean() > 0.98
    assert fit.regimes()["occupancy"][0] == pytest.approx(states["p_0"].mean(), abs=0.003)


def test_the_transitions_of_a_long_series_keep_within_the_memory():
    model, short = FiniteHMM(Gaussian(), states=2, transition_covariate="x"), SHORT | {"warmup": 5, "draws": 5}
    assert not gpuhmm.fit(driven(4000), model, value="y", memory="20MB", **short).failures


def test_data_that_no_allowed_path_explains_is_refused(run):
    Path("data.csv").write_text("sequence,y,stage\na,1,0\na,2,1\nb,1,\nb,5,2\nb,4,\nb,2,1.0\n")
    Path("model.toml").write_text("[model]\nkind = 'finite'\nstates = 3\nleft_to_right = true")
    assert (
        "row 7: in sequence 'b', no allowed transitions lead to state 1"
        in run("fit data.csv -o run.nc --config model.toml --known stage", code=2).err
    )


def test_known_states_give_their_names_and_others_are_still_found(run):
    """Two of the names have the same values, which nothing else would keep apart."""
    random = np.random.default_rng(0)
    path, names = np.arange(1200) // 50 % 4, np.array(["rest", "=feed", "sleep", "unnamed 1"])
    table = pd.DataFrame(
        {
            "y": random.normal(np.array([5.0, 10, 5, 0])[path]),
            "seen": np.where((path < 3) & (random.random(1200) < 0.1), names[path], ""),
        }
    )
    table.to_csv("data.csv", index=False)
    run("fit data.csv -o run.nc --known seen")
    fit = gpuhmm.load("run.nc")
    assert (
        fit.regimes()["state"].tolist()
        == ["=feed", "rest", "sleep", "unnamed 1"]
        == fit.transitions()["to_state"][:4].tolist()
    )
    states = fit.states(probabilities=True)
    assert (states["state"] == names[path]).mean() > 0.98 and (states["p_rest"][table["seen"] == "rest"] == 1).all()
    assert fit.with_regimes(1).regimes()["state"].tolist() == ["=feed", "rest", "sleep"]
    assert fit.decode(pd.DataFrame({"y": [10.0, 10, 0, 0]}))["state"].tolist() == ["=feed"] * 2 + ["unnamed 1"] * 2
    assert fit.decode(pd.DataFrame({"y": [5.0, 5], "seen": ["sleep", None]}))["state"].tolist() == ["sleep"] * 2
    pd.testing.assert_frame_equal(fit.score(table[:60]), fit.score(table[["y"]][:60]))
    assert "'=feed" in run("states run.nc").out
    run("report run.nc -o run.html")


def test_many_short_sequences_inform_a_stationary_start():
    """Their first states say far more of the long run than their few switches do."""
    random = np.random.default_rng(0)
    path = np.cumsum(np.column_stack([random.random(600) < 0.2, np.zeros((600, 2))]), axis=1)
    path[:10, 2] = 1 - path[:10, 2]
    data = (random.normal(8 * path).ravel(), np.full(600, 3))
    free, stationary = (
        gpuhmm.fit(data, TelescopingHMM(Gaussian(), initial=initial), progress=False) for initial in (1.0, "stationary")
    )
    assert stationary.status.item() == "converged"
    [loose, tight] = (fit.stationary().iloc[1] for fit in (free, stationary))
    assert tight["share"] == pytest.approx(path[:, 0].mean(), abs=0.02)
    assert 3 * (tight["share_upper"] - tight["share_lower"]) < loose["share_upper"] - loose["share_lower"]


@pytest.mark.parametrize("name", ["driven and forbidden", "priors, not conjugate", "stationary and known"])
def test_shards_and_checkpoints_change_nothing_and_every_answer_works(run, interrupt_at, name):
    data, model = longer(MODELS[name]), MODELS[name]
    whole = gpuhmm.fit(data, model, **SHORT)
    interrupt_at(120)
    with pytest.raises(KeyboardInterrupt):
        gpuhmm.fit(data, model, output="1.nc", shard="1/2", **SHORT)
    for shard in "12":
        gpuhmm.fit(data, model, output=f"{shard}.nc", shard=f"{shard}/2", **SHORT)
    assert_same_results(fit := gpuhmm.merge(["1.nc", "2.nc"], "run.nc"), whole)
    future = {"covariates": pd.DataFrame({"x": [0.0, 1]})} if model.transitions.covariates.columns else {}
    tables = [
        fit.transitions(),
        fit.stationary(),
        fit.episodes(),
        fit.paths(),
        fit.likeliest_path(),
        fit.simulate(),
        fit.residuals(),
    ]
    tables += [
        fit.states(filtered=True),
        fit.forecast(2, probabilities=True, **future),
        fit.score(data),
        fit.decode(data),
        fit.check()["fits_well"],
    ]
    assert all(len(table) and table.notna().all(axis=None) for table in tables)
    assert len(fit.update(data[:5].assign(sequence=2), progress=False).states()) == len(data) + 5
    fit.report("run.html", "s0")


def test_more_names_than_states_fail_that_series_alone():
    table = pd.DataFrame({"series": list("aaabbb"), "y": [0.1, 1, 2.2] * 2, "seen": list("xyzxxy")})
    assert list(gpuhmm.fit(table, FiniteHMM(states=2), known="seen", **SHORT).failures) == ["a"]
    with pytest.raises(InputError, match="gives no known state"):
        gpuhmm.fit(table.assign(seen=np.nan), known="seen", **SHORT)
