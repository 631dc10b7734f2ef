"""Regimes of windows, whose answers are in steps and in the data's units; and `order`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuhmm
from gpuhmm.data.options import Reading
from gpuhmm.data.reading import read
from gpuhmm.engine.jobs import runner
from gpuhmm.engine.sampling.decisions import Decision
from gpuhmm.engine.sampling.piece import Job
from gpuhmm.errors import InputError
from gpuhmm.selection.choice import Choice, Dynamics
from gpuhmm.selection.windows import usual_width
from gpuhmm.settings import Settings
from gpuhmm.workflows.running import see_through
from tests.processes import assert_same_results

WIDTH = 20
VISIT = 400
QUICK = {"warmup": 200, "draws": 200, "progress": False}
FIT = "fit data.csv --window 20 --warmup 200 --draws 200"


def regimes_of(steps):
    return np.arange(steps) // VISIT % 2


def signal(steps=2407, seed=0):
    """Periods of 20 and 5 steps in turn, at one level and one amplitude."""
    periods = np.where(regimes_of(steps), 5, 20)
    noise = np.random.default_rng(seed).normal(size=steps)
    return 1000 + 10 * np.sin(2 * np.pi * np.arange(steps) / periods) + noise


def agreement(states):
    same = np.mean(np.asarray(states) == regimes_of(len(states)))
    return max(same, 1 - same)


def write(name, values, start=0):
    pd.DataFrame({"t": start + np.arange(len(values)), "y": values}).to_csv(name, index=False)


@pytest.fixture(scope="module")
def fit():
    return gpuhmm.fit(signal(), window=WIDTH, **QUICK)


def test_a_change_of_frequency_is_found_and_told_in_steps(fit):
    states = fit.states()
    assert len(states) == 2407
    assert agreement(states["state"][:2400]) > 0.99
    assert list(np.flatnonzero(states["change_prob"] > 0.5)) == [400, 800, 1200, 1600, 2000]
    assert np.allclose(states["level"], 1000, atol=0.5)
    assert agreement(fit.likeliest_path()["state"][:2400]) > 0.99
    assert agreement(fit.paths(count=1)["state"]) > 0.98
    assert fit.cosegmentation(every=VISIT).values[0, :4].round().tolist() == [1, 0, 1, 0]
    regimes = fit.regimes()
    assert np.allclose(regimes["level"], 1000, atol=0.5)
    assert np.allclose(regimes["spread"], 7.1, atol=0.3)
    assert regimes["dwell"].between(300, 700).all()
    assert not any("window" in name for name in regimes)
    assert set(fit.transitions()["per_steps"]) == {WIDTH}
    assert fit.residuals()["residual"].count() == 120
    assert set(fit.with_regimes(least_visit=100).episodes()["length"][:5]) == {VISIT}


def test_every_answer_works_through_the_command_line(run):
    values = signal(3000)
    values[[5, 6, *range(700, 760)]] = np.nan
    write("data.csv", values[:2407])
    write("later.csv", values[2407:], 2407)
    run(f"{FIT} -o run.nc")
    assert "windows of 20 steps" in run("summary run.nc").out
    for line in ("states run.nc", "states run.nc --filtered --probabilities", "states run.nc --k-plus 2"):
        run(f"{line} -o out.csv")
        assert pd.read_csv("out.csv")[["state", "prob", "level"]].count().tolist() == [2407] * 3
    for line in ("check run.nc", "diagnose run.nc", "forecast run.nc --steps 50", "report run.nc -o page.html"):
        run(line)
    run("score run.nc later.csv -o score.csv --states new.csv")
    assert pd.read_csv("score.csv")["observations"].item() == 30
    assert len(pd.read_csv("new.csv")) == 593
    run("update run.nc later.csv -o updated.nc")
    before, after = (gpuhmm.load(name).states()["state"] for name in ("run.nc", "updated.nc"))
    assert agreement(after) > 0.98
    assert (after[:2400] == before[:2400]).mean() > 0.98
    assert "level" in gpuhmm.load("run.nc").to_arviz()["regimes"]


def test_a_filtered_row_uses_only_completed_windows(fit):
    values = signal(seed=1)
    columns = ["state", "prob", "change_prob", "level"]
    whole = fit.decode({"other": values}, filtered=True)[columns]
    for stop in (7, 400, 410, 419, 420):
        changed = np.append(values[:stop], 2 * values[stop:])
        for other in (changed, values[:stop]):
            pd.testing.assert_frame_equal(fit.decode({"other": other}, filtered=True)[columns][:stop], whole[:stop])
    assert np.flatnonzero(np.diff(whole["state"][20:]))[0] + 21 == 419
    assert whole["change_prob"][419] > 0.9


def test_forecasts_and_replicates_are_in_the_datas_units():
    values = signal(2300)
    fit = gpuhmm.fit(values[:2207], window=WIDTH, **QUICK)
    ahead = fit.forecast(30, probabilities=True)
    assert list(ahead["time"]) == list(range(2207, 2237))
    assert np.abs(ahead["q50"] - values[2207:2237]).mean() < 1.5
    replicates = fit.simulate(count=2)
    assert len(replicates) == 2 * 2207
    assert np.allclose(replicates["value"].agg(["mean", "std"]), [1000, 7.1], atol=0.3)


def test_each_window_is_scored_once(fit):
    later = np.append(signal(2500)[2407:], 1000 + np.random.default_rng(0).normal(size=100))
    scores = fit.score(later, follows=True, by="step")
    assert list(np.flatnonzero(scores["observed"]) + 2407) == list(range(2419, 2600, WIDTH))
    assert ((scores["log_likelihood"] != 0) == scores["observed"]).all()
    assert fit.score(later, follows=True)["refits"].item() > 0
    assert fit.score(later[:5], follows=True)["observations"].item() == 0


def settled_fit(data, choices):
    model = gpuhmm.TelescopingHMM()
    settings = Settings(warmup=100, draws=100)
    job = Job.of(read(data, Reading()), model, settings)
    job = replace(job, settled={name: Decision(choices[name]) for name in data})
    with runner.executor(model, settings, None, None, None) as executor_for:
        return gpuhmm.Fit(see_through(job, executor_for, None, False, False))


@pytest.mark.parametrize("columns", [1, 4])
def test_a_mixed_job_gives_each_series_what_it_gets_alone(tmp_path, columns):
    lengths = {"a": 900, "b": 1300, "c": 300, "d": 100}
    data = {name: np.column_stack([signal(steps, seed) for seed in range(columns)]) for name, steps in lengths.items()}
    data["c"] = data["c"].round()
    choices = {name: Choice(("gaussian",), Dynamics.WINDOWS, size=size) for name, size in (("a", 9), ("b", 40))}
    choices |= {"c": Choice(("gaussian",)), "d": choices["b"]}
    settled_fit(data, choices).save(tmp_path / "run.nc")
    mixed = gpuhmm.load(tmp_path / "run.nc")
    assert "it has 2 whole windows of 40 steps" in mixed.failures["d"]
    assert len(mixed.states(filtered=True)) == len(mixed.residuals()) == 2600
    for name in "abc":
        alone = settled_fit({name: data[name]}, choices)
        for answer in ("states", "regimes", "residuals", "check", "simulate"):
            pd.testing.assert_frame_equal(getattr(mixed, answer)(name), getattr(alone, answer)())
        pd.testing.assert_frame_equal(mixed.forecast(5, name), alone.forecast(5))


def test_a_run_is_resumed_and_its_shards_are_merged(run, interrupt_at):
    write("data.csv", signal())
    run(f"{FIT} -o whole.nc")
    for shard in "12":
        run(f"{FIT} -o shard{shard}.nc --shard {shard}/2")
    run("merge shard1.nc shard2.nc -o merged.nc")
    assert_same_results("merged.nc", "whole.nc")
    interrupt_at(100)
    run(f"{FIT} -o run.nc", code=130)
    assert "Resuming" in run(f"{FIT} -o run.nc").err
    assert_same_results("run.nc", "whole.nc")


def test_a_pooled_finite_fit_of_two_columns():
    lengths = {"a": 811, "b": 1205, "c": 7}
    data = {name: np.column_stack([signal(steps, steps), np.ones(steps)]) for name, steps in lengths.items()}
    fit = gpuhmm.fit(data, gpuhmm.FiniteHMM(states=2), family="gaussian", window=WIDTH, pooled=True, **QUICK)
    assert list(fit.stored.view(0).lengths) == [41, 61, 1]
    assert agreement(fit.states("b")["state"][:1200]) == 1
    assert np.isfinite(fit.summary()["bic"].item())
    assert len(fit.forecast(25)) == 3 * 25 * 2
    assert len(fit.residuals("a")) == len(fit.simulate("a")) == 811


def test_the_usual_width():
    def width(values, pooled=False):
        dataset = read(values, Reading())
        return usual_width(dataset.pooled() if pooled else dataset)

    wave = np.sin(2 * np.pi * np.arange(3000) / 5)
    gapped = np.where(np.arange(3000) % 500 < 50, np.nan, wave)
    assert width(wave) == width(gapped) == width([wave[:701], 5 + wave[:1502]], pooled=True) == 10
    assert width(np.arange(3000.0)) == 20
    assert width(wave[:100]) == width(np.where(np.arange(3000) % 2, np.nan, wave)) == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--value y --window 3", "window must be a whole number from 4"),
        ("--value y --window 50", "it has 4 whole windows of 50 steps"),
        ("--value word --window 8", "window needs numbers, and there is text in word"),
        ("--value y --window 8 --covariate x", "window can't go with covariate"),
        ("--value y --window 8 --order 2", "window can't go with order"),
        ("--value y --window 8 --known word", "window can't go with known"),
        ("--value y --window 8 --model finite --states 2 --transition-covariate x", "with transition_covariate"),
        ("--value y --window 8 --family poisson", "the poisson family has no key 'window'"),
        ("--value y --order 2 --family gaussian", "the gaussian family has no key 'order'"),
        ("--value y --order 0", "order must be a whole number from 1"),
        ("--value word --order 2", "order needs numbers"),
    ],
)
def test_refusals(run, flags, message):
    pd.DataFrame({"y": signal(200), "x": signal(200, 1), "word": ["up", "down"] * 100}).to_csv("data.csv", index=False)
    assert message in run(f"fit data.csv -o run.nc {flags}", code=2).err
    assert not Path("run.nc").exists()


def test_order_sets_the_lags():
    for family, title in ((None, "gaussian with 2 lags"), ("autoregressive", "autoregressive")):
        fit = gpuhmm.fit(signal(200), family=family, order=2, warmup=20, draws=20, progress=False)
        assert fit.summary()["family"].item() == title
        assert "coefficient[2]" in fit.regimes()
    with pytest.raises(InputError, match="the poisson family has no key 'order'"):
        gpuhmm.fit([1, 2], family="poisson", order=2)
