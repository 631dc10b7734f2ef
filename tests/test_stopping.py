"""Runs that stop by themselves."""

import numpy as np
import pytest

import gpuhmm
from gpuhmm import TelescopingHMM
from gpuhmm.engine.sampling import run
from gpuhmm.settings import Settings
from tests.samples import ragged, regimes

pytestmark = pytest.mark.usefixtures("no_pilots")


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
    data, options = (
        ragged(lengths=(20, 30, 25)),
        {"family": "gaussian", "backend": statistical_backend, "progress": False},
    )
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
