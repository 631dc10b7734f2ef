"""A series' draws depend on nothing but its data, name, settings and seed."""

from functools import partial

import numpy as np
import pytest

import gpuhmm
from gpuhmm import InfiniteHMM, Mixture, TelescopingHMM, backends
from gpuhmm.backends.cpu import workspace
from tests.conftest import ON_GPU
from tests.samples import FAMILIES, ragged

WANDERING = {"weights": "dynamic", "k_prior": {"uniform": 40}}  # K crosses most capacities every few sweeps


def fit(data, model, backend="cpu", **options):
    sweeps = 12 if backend == "cuda" and not ON_GPU else 150
    return gpuhmm.fit(data, model, warmup=0, draws=sweeps, backend=backend, progress=False, **options)


def assert_same_draws(alone, among):
    for index, name in enumerate(alone.series):
        for quantity, draws in alone.posterior.items():
            assert np.isfinite(draws).all()
            np.testing.assert_array_equal(draws[..., index], among.posterior[quantity][..., among.series.index(name)])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_other_series_change_nothing(backend, family):
    model = TelescopingHMM(FAMILIES[family], **WANDERING)
    others = 60 if backend == "cpu" or ON_GPU else 3
    data = ragged(family, lengths=(1, 7, 50, *np.random.default_rng(0).integers(5, 60, others)), states=4)
    among = fit(data, model, backend)
    k = among.posterior["k"][..., :3]
    for capacity in (4, 8, 16, 32):
        assert {-1, 1} <= set(np.diff((k > capacity).astype(int), axis=1).ravel())
    for name in ("s0", "s1", "s2"):
        assert_same_draws(fit({name: data[name]}, model, backend), among)


@pytest.mark.parametrize("model", [InfiniteHMM(gamma={"gamma": [2, 0.5]}), Mixture(**WANDERING)], ids=lambda m: m.kind)
def test_the_other_series_change_nothing_for_the_other_models(backend, model):
    data = ragged(lengths=(50, *range(1, 40, 1 if backend == "cpu" else 12)))
    assert_same_draws(fit({"s0": data["s0"]}, model, backend), fit(data, model, backend))


def test_a_series_that_needs_too_many_states_fails_alone():
    """The longer a series, the lower its least slice, and the more states it takes to get below it."""
    data, model = ragged(lengths=(1, 20_000)), InfiniteHMM(gamma=95.0, alpha=1e6, stickiness=0.0)
    both = gpuhmm.fit(data, model, chains=1, warmup=0, draws=4, backend="cpu")
    assert list(both.failures) == ["s1"]
    assert "1,024 states; lower gamma" in both.failures["s1"]
    assert_same_draws(gpuhmm.fit({"s0": data["s0"]}, model, chains=1, warmup=0, draws=4, backend="cpu"), both)
    assert gpuhmm.fit(data["s1"], model, chains=1, warmup=0, draws=4, backend="cpu").failures


@pytest.mark.parametrize("pooled", [False, True])
def test_the_thread_count_changes_nothing(monkeypatch, pooled):
    monkeypatch.setattr(workspace, "THREAD_WORK", 1)
    data, fits = ragged(lengths=range(1, 60, 2)), []
    for threads in (1, 2, 5):
        chosen = backends.Backend("cpu", "", partial(workspace.CpuWorkspace, threads=threads))
        monkeypatch.setattr(backends, "choose", lambda name, chosen=chosen: chosen)
        fits.append(fit(data, TelescopingHMM(**WANDERING), pooled=pooled))
    assert_same_draws(fits[0], fits[1])
    assert_same_draws(fits[0], fits[2])


def test_the_capacities_change_nothing(backend, monkeypatch):
    from gpuhmm.backends.cuda.workspace import CudaWorkspace

    data, model = ragged(), TelescopingHMM(**WANDERING)
    usual = fit(data, model, backend)
    for kind in (workspace.CpuWorkspace, CudaWorkspace):
        monkeypatch.setattr(kind, "capacities", (64, 1024))
    assert_same_draws(usual, fit(data, model, backend))


def test_more_chains_extend_a_run_and_the_seed_and_name_change_it():
    values, model = ragged()["s0"], TelescopingHMM()
    first = fit({"a": values}, model).posterior["alpha"]
    np.testing.assert_array_equal(fit({"a": values}, model, chains=9).posterior["alpha"][:4], first)
    assert (fit({"a": values}, model, seed=1).posterior["alpha"] != first).mean() > 0.9
    assert (fit({"b": values}, model).posterior["alpha"] != first).mean() > 0.9


@pytest.mark.parametrize("columns", [1, 2])
def test_a_series_whose_posterior_is_improper_fails_alone(columns):
    """With a learned scale and no resolution, nothing keeps a variance from falling to 0."""
    good = np.random.default_rng(0).normal(size=(200, columns))
    data = {"good": good, "tied": np.full(200, 5.0) if columns == 1 else good[:, [0, 0]]}
    fit = gpuhmm.fit(
        data, TelescopingHMM(gpuhmm.Gaussian(scale={"gamma": [1, 1]})), warmup=200, draws=50, backend="cpu"
    )
    assert list(fit.failures) == ["tied"]
    assert "resolution" in fit.failures["tied"]
    stored = fit.tree.groups["parameters"]
    assert stored["k"].values[0].sum() == stored["k"].values.sum() == len(stored["mean"].values)
