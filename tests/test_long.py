"""Long series, at the sizes that the product uses."""

import numpy as np
import pytest

import gpuhmm
from gpuhmm import FiniteHMM, InfiniteHMM, TelescopingHMM, backends
from gpuhmm.batches import plan
from gpuhmm.engine.sampling import pilot
from tests.rig import whole_job
from tests.samples import regimes

pytestmark = pytest.mark.usefixtures("no_pilots")


def two_regimes(length, switching, gap=4.0):
    random = np.random.default_rng(0)
    return random.normal(gap * regimes(random, length, 2, switching))


def late_k_plus(values, model, backend="cpu"):
    """Each chain's median over sweeps 301 to 400."""
    fit = gpuhmm.fit(values, model, warmup=300, draws=100, backend=backend, progress=False)
    return np.median(fit.posterior["k_plus"][..., 0], axis=1)


@pytest.mark.parametrize("switching", [0.1, 1e-4])
def test_two_plain_regimes_are_two_states_within_400_sweeps(statistical_backend, switching):
    assert (late_k_plus(two_regimes(100_000, switching), TelescopingHMM(), statistical_backend) == 2).all()


def test_without_a_pilot_they_are_not(monkeypatch):
    monkeypatch.setattr(pilot, "LEAST_STEPS", np.inf)
    assert (late_k_plus(two_regimes(100_000, 0.1), TelescopingHMM()) > 2).any()


@pytest.mark.parametrize("model", [TelescopingHMM(), InfiniteHMM(), gpuhmm.Mixture()], ids=lambda m: m.kind)
def test_the_first_sweep_fills_in_a_pilots_path_around_gaps_and_short_sequences(model):
    values = two_regimes(6000, 0.05).reshape(-1, 30)
    values[:150] = np.nan
    fit = gpuhmm.fit(list(values), model, pooled=True, warmup=0, draws=1, backend="cpu", progress=False)
    stored = fit.tree.groups["parameters"]
    assert np.isfinite(fit.posterior["log_likelihood"]).all()
    assert stored["occupancy"].values.sum() == 4 * values.size


def test_the_bic_of_a_cut_series_has_the_path_summed_out(monkeypatch):
    """The regimes overlap, so each cut's state costs the recorded log-likelihood a good part of a nat."""
    values = two_regimes(6000, 0.05, gap=1.0)

    def bic():
        return gpuhmm.fit(values, FiniteHMM(states=2), backend="cpu", progress=False).summary()["bic"].item()

    monkeypatch.setattr(plan, "STRETCH", 64)
    cut = bic()
    monkeypatch.setattr(plan, "LONG", 10_000)
    assert cut == pytest.approx(bic(), abs=2)


@pytest.mark.parametrize(
    ("series", "length", "chains", "suits"),
    [(1, 1000, 4, False), (20, 416, 4, False), (100, 4000, 4, False), (2000, 1000, 4, True), (1, 10**6, 4, True)]
    + [(1, 1000, 4096, True)],
)
def test_only_large_jobs_suit_a_gpu(series, length, chains, suits):
    assert whole_job([np.arange(length)] * series, TelescopingHMM(), chains=chains).suits_gpu == suits


def test_auto_judges_the_whole_job_and_says_why_it_takes_the_cpu(run, device, monkeypatch):
    run("simulate -o data.csv --series 4 --length 20")
    line = "fit data.csv --warmup 0 --draws 1 --chains 1 --force -o run.nc"
    assert "on the CPU, because a job this small should be slower on the" in run(line).err
    assert "on CUDA" in run(f"{line} --backend cuda --seed 1").err
    monkeypatch.setattr(backends, "LEAST_GPU_LANES", 1)  # enough for the four series, but not for one
    assert "on CUDA" in run(f"{line} --shard 1/4").err
    run("simulate -o data.csv --series 1 --length 20 --force")
    assert "on the CPU" in run(line).err
