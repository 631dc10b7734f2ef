"""What a released version stored still opens, whole. Each folder of `released/` is named for the commit that wrote it.

Beside NAME.nc, NAME.csv is that release's table of the sampler's states. NAME.regimes.csv and NAME.states.csv are its
regimes and their path.
"""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import gpuhmm

RELEASED = Path(__file__).with_name("released")
DATA = {"poisson": "counts", "categorical": "symbols", "autoregressive": "columns", "mixture": "columns"}
DATA_WITH_REGIMES = {"auto": "mixed.csv", "pooled-offsets": "members.csv", "product": "track.csv"}
STOPPED = "numbers.csv -o stopped.nc --warmup 50000 --draws 25 --chains 2 --parameter-draws 20"


def load_whole(path):
    fit = gpuhmm.load(path)
    with h5py.File(path) as stored:
        for name in ("k_plus", "k", "log_likelihood"):
            np.testing.assert_array_equal(fit.posterior[name], stored["posterior"][name])
    return fit


@pytest.mark.parametrize("path", sorted(RELEASED.glob("7432e97/*.nc")), ids=lambda path: path.stem)
def test_a_result_keeps_its_regimes_and_answers(path):
    fit = load_whole(path)
    then = pd.read_csv(path.with_suffix(".regimes.csv"))
    numbers = [
        name for name in then.select_dtypes("float") if not name.startswith("dwell")
    ]  # that release's was biased
    np.testing.assert_allclose(fit.regimes()[numbers].astype(float), then[numbers], rtol=0.05, atol=0.05)
    states = fit.states().drop_duplicates(["series", "sequence", "time"])["state"].astype(str).to_numpy()
    assert (states == pd.read_csv(path.with_suffix(".states.csv"), dtype=str)["state"]).mean() > 0.97
    data = path.with_name(DATA_WITH_REGIMES.get(path.stem, "driven.csv"))
    assert np.isfinite(fit.score(str(data))["log_likelihood"]).all()
    assert len(fit.check())
    assert path.stem not in DATA_WITH_REGIMES or len(fit.forecast(2))


@pytest.mark.parametrize("path", sorted(RELEASED.glob("a28cd27/*.nc")), ids=lambda path: path.stem)
def test_a_result_with_no_regimes_opens_and_answers(path):
    fit = load_whole(path)
    then = pd.read_csv(path.with_suffix(".csv"))
    counts = then.groupby("series", sort=False)["k_plus"].first()
    now = pd.concat(fit.regimes(name, k_plus=k_plus) for name, k_plus in counts.items())
    then = then.rename(columns=lambda name: name.replace("intercept", "constant"))  # which is what it had reported
    numbers = list(then.select_dtypes("float"))
    np.testing.assert_allclose(now[numbers], then[numbers], rtol=0.02, atol=0.02)
    assert fit.states()["prob"].notna().sum() == 160
    data = path.with_name(next((name for word, name in DATA.items() if word in path.name), "numbers") + ".csv")
    assert np.isfinite(fit.score(str(data))["log_likelihood"]).all()
    assert len(fit.forecast(2))


def test_a_stopped_run_is_finished(run):
    shutil.copytree(RELEASED / "a28cd27", ".", dirs_exist_ok=True)
    assert "Resuming" in run(f"fit {STOPPED} --family gaussian --backend cpu").err
    assert (gpuhmm.load("stopped.nc").summary()["k_plus_mode"] == 2).all()
    assert not Path("stopped.nc.checkpoint").exists()


def test_a_stopped_run_is_finished_with_the_families_that_were_chosen_for_it(run, monkeypatch):
    monkeypatch.delattr(gpuhmm.Auto, "first_candidate")  # so that today's rule can have no say
    shutil.copytree(RELEASED / "7432e97", ".", dirs_exist_ok=True)
    assert "Resuming" in run(f"fit {STOPPED} --backend cpu").err
    summary = gpuhmm.load("stopped.nc").summary().set_index("series")
    assert summary.loc["plain", "k_plus_mode"] == 2
    assert "changes" in summary.loc["lagged", "family"]


@pytest.mark.parametrize(
    ("name", "flags", "family"), [("default", "", "gaussian"), ("student_t", "--family student_t", "student_t")]
)
def test_a_run_stopped_under_an_old_default_is_finished_by_the_same_command(run, name, flags, family):
    shutil.copytree(RELEASED / "a28cd27", ".", dirs_exist_ok=True)
    with np.load(*Path(f"{name}.nc.checkpoint").glob("*.npz")) as stopped:
        carried = stopped["trace"]["k_plus"][:5]
    line = f"fit numbers.csv -o {name}.nc {flags} --warmup 30 --draws 40 --chains 2 --parameter-draws 20 --backend cpu"
    assert "Resuming" in run(line).err
    assert "already holds" in run(line).err
    fit = gpuhmm.load(f"{name}.nc")
    np.testing.assert_array_equal(fit.posterior["k_plus"][:, :5].transpose(1, 2, 0).reshape(5, -1), carried)
    assert (fit.config["emission"]["family"], fit.config["emission"].get("df", 4)) == (family, 4)
    likelihoods = fit.posterior[
        "log_likelihood"
    ]  # the draws on either side of the stop are alike, and so are their parameters
    assert np.abs(likelihoods[:, :10].mean(axis=(0, 1)) - likelihoods[:, -20:].mean(axis=(0, 1))).max() < 5
    assert np.ptp(fit.relabelled(fit.series[0])["spread"].values, axis=0).max() < 1.5


def test_a_run_stopped_in_its_second_stage_is_finished_under_its_own_priors(run, interrupt_at):
    """Its first two series are finished, the next two are under way, and the last two are not begun."""
    shutil.copytree(RELEASED / "a28cd27/second-stage", ".", dirs_exist_ok=True)
    line = "fit bursts.csv --family poisson --chains 2 --parameter-draws 4 --max-sweeps 3000 --backend cpu -o"
    finished = gpuhmm.load(*Path("run.nc.checkpoint").glob("*.nc"))
    with np.load(*Path("run.nc.checkpoint").glob("*.npz")) as stopped:
        running, carried = stopped["running"], stopped["trace"]["k_plus"][:250]
    interrupt_at(100)  # it keeps to them through a checkpoint of this release too
    run(f"{line} run.nc", code=130)
    run(f"{line} run.nc")
    run(f"{line} fresh.nc")
    fit, fresh = gpuhmm.load("run.nc"), gpuhmm.load("fresh.nc")
    np.testing.assert_array_equal(fit.posterior["k_plus"][..., :2], finished.posterior["k_plus"])
    np.testing.assert_array_equal(
        fit.posterior["k_plus"][:, :250, 2 + running].transpose(1, 2, 0).reshape(250, -1), carried
    )
    assert (fit.tree.groups["resolved_priors"]["shape"].values == 0.2).all()
    assert (fresh.tree.groups["resolved_priors"]["shape"].values == 1).all()


def test_an_old_autoregression_gets_the_intercept_that_a_new_one_has(tmp_path):
    old = gpuhmm.load(path := RELEASED / "a28cd27/telescoping-autoregressive.nc")
    old.save(tmp_path / "again.nc")
    np.testing.assert_equal(gpuhmm.load(tmp_path / "again.nc").tree, old.tree)
    with h5py.File(path) as stored:
        np.testing.assert_array_equal(old.tree.groups["parameters"]["constant"].values, stored["parameters/intercept"])
    draws, mean = old.relabelled(old.series[1]), old.tree.groups["resolved_priors"]["mean"].values[1]
    pull = np.einsum("dslij,j->dsi", draws["coefficient"].values, mean)
    np.testing.assert_allclose(draws["intercept"] + mean - pull, draws["constant"], equal_nan=False)
