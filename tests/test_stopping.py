"""Runs that stop by themselves, and the default priors on hard data."""

import numpy as np
import pytest

import gpuhmm
from gpuhmm import Categorical, Poisson, TelescopingHMM
from gpuhmm.engine import run
from gpuhmm.engine.settings import Settings
from tests.samples import ragged, regimes


@pytest.mark.parametrize("chains", [1, 3, 4, 20, 60, 4096])
def test_each_stage_needs_only_what_the_one_before_kept(chains):
    stages = Settings(chains=chains).stages()
    assert [stage.draws[-1] for stage in stages] == [1500, 3000, 6000, 12_000, 24_000, 48_000]
    for earlier, later in zip(stages, stages[1:], strict=False):
        for kept, needed in zip(earlier, later, strict=True):
            assert len(kept) == len(needed)
            assert {sweep for sweep in needed if sweep <= earlier.draws[-1]} <= set(kept)


def test_each_series_keeps_a_thinned_part_of_the_unbroken_run(statistical_backend, monkeypatch):
    verdicts = iter([[False, True, False], [True, False], [False]])
    monkeypatch.setattr(run, "has_converged", lambda assessment: np.array(next(verdicts)))
    data, options = ragged(lengths=(20, 30, 25)), {"backend": statistical_backend, "progress": False}
    stopped = gpuhmm.fit(data, max_sweeps=7000, **options)
    monkeypatch.undo()
    assert stopped.summary()["sweeps"].tolist() == [3000, 1500, 6000]
    whole = gpuhmm.fit(data, warmup=0, draws=6000, **options).posterior
    for index, sweeps in enumerate([slice(1001, 3000, 2), slice(500, 1500), slice(2003, 6000, 4)]):
        for name, draws in stopped.posterior.items():
            np.testing.assert_array_equal(draws[..., index], whole[name][:, sweeps, index])
    stored = stopped.tree.groups["parameters"]
    k = stopped.posterior["k"][:, stored["draw"].values].transpose(2, 0, 1)
    np.testing.assert_array_equal(stored["k"].values, k)
    assert len(stored["occupancy"].values) == k.sum()


def test_a_spent_budget_is_reported(capsys):
    """The plain sampler can't leave its starts in this time."""
    values = np.random.default_rng(0).normal(4.0 * regimes(np.random.default_rng(1), 2000, states=9))
    fit = gpuhmm.fit(values, TelescopingHMM(moves=False), max_sweeps=1500, backend="cpu")
    assert fit.status.tolist() == ["not converged"]
    assert "raise max_sweeps" in capsys.readouterr().err


def test_the_defaults_on_hard_numbers(statistical_backend):
    random = np.random.default_rng(0)
    two, noise = random.normal(5.0 * regimes(random, 1000, 2, 0.02)), random.normal(size=400)
    cases = {
        "noise": (noise, 1),
        "two": (two, 2),
        "outlier": (np.append(100, two), 3),
        "far outlier": (np.append(1e6, two), 3),
        "constant": (np.full(200, 5.0), 1),
        "constant, then noise": (np.append(np.full(200, 5.0), noise), 2),
        "stuck": (np.insert(noise, 100, [0.3] * 50), 2),
        "rounded": (np.round(two), 2),
        "ring": (random.normal(np.arange(300) % 5, 0.01), 5),
        "offset": (two + 1e8, 2),
        "tiny": ((two + 1e8) * 1e-9, 2),
        "one point": ([1.0], 1),
    }
    fit = gpuhmm.fit({name: values for name, (values, _) in cases.items()}, backend=statistical_backend)
    found = fit.summary().set_index("series")
    assert found["k_plus_mode"].to_dict() == {name: states for name, (_, states) in cases.items()}
    assert (found["status"] == "converged").all()


@pytest.mark.parametrize(
    ("family", "values", "states"), [(Poisson(), np.zeros(400), 1), (Categorical(), np.arange(200) % 2, 2)]
)
def test_the_defaults_on_hard_counts_and_symbols(family, values, states):
    assert gpuhmm.fit(values, TelescopingHMM(family), backend="cpu").summary()["k_plus_mode"].tolist() == [states]


def test_the_defaults_dont_depend_on_the_units():
    values = ragged(lengths=[200])["s0"]
    first, second = (gpuhmm.fit(data, warmup=0, draws=50, backend="cpu") for data in (values, 1024 * values))
    np.testing.assert_array_equal(first.posterior["alpha"], second.posterior["alpha"])
