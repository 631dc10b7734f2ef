"""Regimes, and the families that `auto` chooses."""

import numpy as np
import pandas as pd
import pytest

import gpuhmm
from bench.real import __main__ as real
from bench.real import misfits, scores
from gpuhmm import FiniteHMM, Gaussian, InputError, TelescopingHMM
from gpuhmm.results.convergence import MOST_SEGMENTATION_GAP, Regimes, assess_regimes
from tests.rig import whole_job

KINDS = {
    "gaussian": "clipped_sensor close_levels fast_cycle heavy_tails returns autocorrelated prices short_series",
    "gamma": "steps_with_zeros lognormal_noise",
    "negative_binomial": "overdispersed_counts sparse_counts",
    "codes": "integer_codes one_hot_columns",
}
SHORT = {"chains": 2, "warmup": 100, "draws": 100, "parameter_draws": 40, "backend": "cpu", "progress": False}


def made(name, seed=0):
    return getattr(misfits, name)(np.random.default_rng(seed))


@pytest.mark.parametrize("choice", KINDS)
def test_the_kind_of_value_picks_the_family(choice):
    for name in KINDS[choice].split():
        job = whole_job([made(name, seed)[0] for seed in range(3)], TelescopingHMM())
        assert set(map(str, job.choices)) == {choice}, name


@pytest.mark.parametrize(
    "make",
    [make for make in (*misfits.CONTROLS, *misfits.MISFITS) if make is not misfits.short_series],
    ids=lambda make: make.__name__,
)
def test_a_default_fit_finds_plain_regimes(make):
    row = real.score(*real.simulated(make, np.random.default_rng(0)), budget=None)
    assert row["right"] and row["converged"], row


def test_short_series_mostly_have_their_two_regimes():
    """Among 60 points, a chance run of four like values can be a regime in the exact posterior too."""
    fit = gpuhmm.fit([made("short_series", seed)[0] for seed in range(40)], progress=False)
    assert (fit.summary()["regimes"] == 2).mean() >= 0.9 and (fit.status == "converged").all()


@pytest.fixture(scope="module")
def skewed():
    values, path = made("skewed")
    # A tail's state falls in either regime, so the median spread needs many draws.
    return gpuhmm.fit(values, family="gaussian", chains=24, parameter_draws=1200, backend="cpu"), values, path


def test_every_answer_speaks_of_the_same_regimes(skewed):
    fit, values, path = skewed
    [row], table, states = fit.summary().to_dict("records"), fit.regimes(), fit.states()
    assert (row["regimes"], row["status"], fit.distribution().loc["series"].idxmax(), len(table)) == (
        2,
        "converged",
        2,
        2,
    )
    assert row["k_plus_mode"] > 3 and len(fit.regimes(k_plus=row["k_plus_mode"])) == row["k_plus_mode"]
    truth = pd.Series(values).groupby(path)
    np.testing.assert_allclose(table[["level", "spread"]], truth.agg(["mean", "std"]), rtol=0.05)
    np.testing.assert_allclose(table["occupancy"], states["state"].value_counts(normalize=True).sort_index(), atol=0.01)
    changes = (np.diff(path) != 0).sum()
    near = np.convolve(np.diff(path, prepend=path[0]) != 0, np.ones(7), "same") > 0
    assert states["change_prob"][near].sum() == pytest.approx(changes, rel=0.05)
    assert states["change_prob"].sum() == pytest.approx(
        len(path) * (table["occupancy"] / table["dwell"]).sum(), rel=0.25
    )
    assert 0.5 < table["dwell"].mean() / (len(path) / changes) < 1.5
    own = {"k_plus": row["k_plus_mode"]}
    stays = fit.transitions(**own).query("from_state == to_state")
    for end in ("lower", "upper"):  # a state's dwell is the model's; the middles are a mean and a median, which differ
        np.testing.assert_allclose(1 / (1 - stays[f"prob_{end}"]), fit.regimes(**own)[f"dwell_{end}"], rtol=0.02)
    np.testing.assert_allclose(fit.state_probabilities().max("state"), states["prob"], atol=1e-4)
    assert (fit.cosegmentation(every=20).round() == (path[::20, None] == path[::20])).mean() > 0.97
    assert scores.adjusted_rand(path, states["state"].astype(int)) > 0.97


def test_merging_changes_no_draw_score_or_forecast(skewed):
    fit, values, _ = skewed
    merged, plain = (gpuhmm.fit(values, TelescopingHMM(Gaussian(), merge=merge), **SHORT) for merge in (True, False))
    np.testing.assert_equal(merged.posterior, plain.posterior)
    pd.testing.assert_frame_equal(merged.forecast(2), plain.forecast(2))
    pd.testing.assert_frame_equal(merged.score(values[:50]), plain.score(values[:50]))
    assert (
        merged.summary()["regimes"].item() < plain.summary()["regimes"].item() == plain.summary()["k_plus_mode"].item()
    )
    assert len(gpuhmm.fit(values, FiniteHMM(Gaussian(), states=5), **SHORT).regimes()) == 5
    with pytest.raises(InputError, match="never merged"):
        gpuhmm.fit(values, FiniteHMM(states=2), least_visit=10)


def test_the_user_says_what_a_regime_is_before_or_after_the_fit(run):
    random, half = np.random.default_rng(0), np.arange(600) >= 300
    pd.DataFrame({"y": 6 * (np.arange(600) // 8 % 2) + 20 * half + random.normal(size=600)}).to_csv(
        "data.csv", index=False
    )
    run("fit data.csv -o run.nc --family gaussian")
    run("fit data.csv -o slow.nc --family gaussian --least-visit 0.1")
    fit = gpuhmm.load("run.nc")
    assert [len(fit.with_regimes(count).regimes()) for count in (None, 1, 3, 5)] == [4, 1, 3, 5]
    for coarse in (fit.with_regimes(least_visit=60), fit.with_regimes(2), gpuhmm.load("slow.nc")):
        assert coarse.summary()["regimes"].item() == 2
        np.testing.assert_array_equal(coarse.states()["state"], half)
    run("states run.nc --least-visit 60 -o states.csv")
    np.testing.assert_array_equal(pd.read_csv("states.csv")["state"], half)
    assert "given 3 regimes" in run("summary run.nc --regime-count 3").out


def test_chains_that_agree_on_the_number_but_not_on_the_regimes_have_not_converged():
    early, late = (100 * np.array([np.arange(48) < change, np.arange(48) >= change]) for change in (12, 24))
    for others, agree in ((early, True), (early[::-1], True), (late, False)):
        probes = np.vstack([early] * 150 + [others] * 50)
        regimes = Regimes(np.tile([0, 1], 200), probes, np.ones((400, 3)))
        _, gap, segmentation, _ = assess_regimes(regimes, np.full((4, 50), 2))
        assert (gap, segmentation < MOST_SEGMENTATION_GAP) == (0, agree)


def test_series_of_several_kinds_share_a_job_and_change_nothing_for_each_other(run, interrupt_at):
    names = ["heavy_tails", "short_series", "integer_codes", "overdispersed_counts", "prices"]
    data = {name: made(name)[0][:600].round(4) for name in names}
    pd.concat({name: pd.DataFrame({"y": values}) for name, values in data.items()}, names=["series", "t"]).to_csv(
        "data.csv"
    )
    line = "fit data.csv --chains 2 --warmup 100 --draws 100 --parameter-draws 40 --backend cpu -o"
    interrupt_at(350)
    assert "chosen from the data" in run(f"{line} run.nc", code=130).err
    run(f"{line} run.nc")
    fit = gpuhmm.load("run.nc")
    assert fit.summary()["family"].nunique() >= 4
    for name, values in data.items():
        alone = gpuhmm.fit({name: values}, **SHORT)
        np.testing.assert_array_equal(
            fit.posterior["log_likelihood"][..., fit.series.index(name)], alone.posterior["log_likelihood"][..., 0]
        )
        pd.testing.assert_frame_equal(fit.regimes(name), alone.regimes(), check_like=True)
        np.testing.assert_allclose(fit.forecast(2, name)["q50"], alone.forecast(2)["q50"])
    assert fit.regimes()[["level", "spread", "mean", "sd"]].notna().all(axis=None)
    assert np.isfinite(fit.score("data.csv")["log_likelihood"]).all()
    assert fit.states()["state"].notna().all()
    run("report run.nc -o run.html")


@pytest.mark.parametrize("counts", [False, True])
def test_recordings_with_their_own_baselines_share_their_regimes(counts):
    random = np.random.default_rng(0)
    paths, shifts = [misfits.path(random, 2, 30, 300) for _ in range(13)], random.normal(size=13)

    def recording(path, shift):
        return (
            random.poisson(np.exp(0.6 * shift) * (8 + 72 * path))
            if counts
            else 5 * path + 4 * shift + random.normal(size=300)
        )

    data = {f"r{place}": recording(*pair) for place, pair in enumerate(zip(paths, shifts, strict=True))}
    new = {"new": data.pop("r12")}
    fit = gpuhmm.fit(data, pooled=True, backend="cpu")
    assert (
        fit.summary()[["regimes", "k_plus_mode"]].values.tolist() == [[2, 2]]
        and "varying levels" in fit.summary()["family"][0]
    )
    assert (fit.states()["state"] == np.concatenate(paths[:12])).mean() > 0.99
    assert (fit.decode(new)["state"] == paths[12]).mean() > 0.99
    last = np.array([values[path == path[-1]].mean() for values, path in zip(data.values(), paths, strict=False)])
    np.testing.assert_allclose(fit.forecast(1)["q50"], last, atol=0.7, rtol=0.15 * counts)


def test_sequences_that_differ_only_in_their_regimes_get_no_shifts():
    random = np.random.default_rng(0)
    data = [
        5 * np.cumsum(random.random(100) < 0.01) % 10 + 5 * (place % 3 == 0) + random.normal(size=100)
        for place in range(30)
    ]
    fit = gpuhmm.fit((np.concatenate(data), np.full(30, 100)), progress=False)
    assert fit.summary()["regimes"].item() == 3 and fit.members()["shift"].abs().max() < 0.2
