"""What a released version stored still opens, whole. Each folder of `released/` is named for the commit that wrote it.

NAME.csv beside NAME.nc is that release's table of regimes.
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
STOPPED = "numbers.csv -o stopped.nc --family gaussian --warmup 50000 --draws 25 --chains 2 --parameter-draws 20"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/*.nc")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_result_opens_and_answers(path):
    fit, then = gpuhmm.load(path), pd.read_csv(path.with_suffix(".csv"))
    with h5py.File(path) as stored:
        for name in ("k_plus", "k", "log_likelihood"):
            np.testing.assert_array_equal(fit.posterior[name], stored["posterior"][name])
    counts = then.groupby("series", sort=False)["k_plus"].first()
    now = pd.concat(fit.regimes(name, k_plus=k_plus) for name, k_plus in counts.items())
    numbers = list(then.select_dtypes("float"))
    np.testing.assert_allclose(now[numbers], then[numbers], rtol=0.02, atol=0.02)
    assert fit.states()["prob"].notna().sum() == 160
    data = path.with_name(next((name for word, name in DATA.items() if word in path.name), "numbers") + ".csv")
    assert np.isfinite(fit.score(str(data))["log_likelihood"]).all()
    assert len(fit.forecast(2))


@pytest.mark.parametrize("release", sorted(RELEASED.iterdir()), ids=lambda path: path.name)
def test_a_stopped_run_is_finished(run, release):
    shutil.copytree(release, ".", dirs_exist_ok=True)
    assert "Resuming" in run(f"fit {STOPPED} --backend cpu").err
    assert (gpuhmm.load("stopped.nc").summary()["k_plus_mode"] == 2).all()
    assert not Path("stopped.nc.checkpoint").exists()
