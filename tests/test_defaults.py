"""Ordinary data that must come out right under default settings."""

import numpy as np
import pandas as pd
import pytest

import gpuhmm
from gpuhmm import Autoregressive, FiniteHMM, Gaussian, Poisson, StudentT, TelescopingHMM

QUIETLY = {"backend": "cpu", "progress": False}


@pytest.mark.parametrize(
    ("value", "digit", "length"),
    [(1013.25, 0.01, 200), (5.0, 0.1, 10), (0.0, 0.1, 50), (-3e-9, 1e-9, 50), (1e8, 1, 50)],
)
@pytest.mark.parametrize("family", [Gaussian(), StudentT()], ids=["gaussian", "student_t"])
def test_a_constant_stays_within_its_last_digit(family, value, digit, length):
    fit = gpuhmm.fit(np.full(length, value), TelescopingHMM(family), warmup=200, draws=200, **QUIETLY)
    regimes = fit.regimes()
    assert (regimes["sd_upper" if "sd" in regimes else "scale_upper"] < digit / 2).all()
    assert (np.abs(fit.forecast(3)[["q5", "q50", "q95"]] - value) < digit / 2).all(axis=None)


def test_a_single_value_is_not_taken_for_a_constant():
    [forecast] = gpuhmm.fit([3.7], warmup=200, draws=200, **QUIETLY).forecast(1).itertuples()
    assert forecast.q95 - forecast.q5 > 1


def test_rare_bursts_of_counts_are_two_states():
    random, paths = np.random.default_rng(0), np.zeros((24, 416), int)
    for step in range(1, 416):
        paths[:, step] = paths[:, step - 1] ^ (random.random(24) > np.array([0.98, 0.88])[paths[:, step - 1]])
    fit = gpuhmm.fit(
        list(random.poisson(np.array([0.005, 4])[paths])), TelescopingHMM(Poisson()), max_sweeps=1500, **QUIETLY
    )
    assert (fit.summary()["k_plus_mode"] == [len(set(path)) for path in paths]).mean() >= 0.9


def test_occupancy_describes_the_observed_steps():
    values = np.random.default_rng(0).normal(np.repeat([0.0, 8.0], 50))
    fit = gpuhmm.fit(pd.DataFrame({"t": [*range(99), 999], "y": values}), max_sweeps=1500, **QUIETLY)
    regimes = fit.regimes(k_plus=2)
    assert len(fit.states()) == 1000
    np.testing.assert_allclose(regimes[["occupancy_lower", "occupancy", "occupancy_upper"]], 0.5, atol=0.011)
    assert not regimes["rare"].any()


def test_an_autoregressions_intercept_is_the_documented_c():
    random, values = np.random.default_rng(0), [14.0]
    for _ in range(2000):
        values.append(10 + 2 + 0.5 * (values[-1] - 10) + random.normal(scale=0.5))
    model = FiniteHMM(Autoregressive(mean=10.0), states=1)
    [state] = gpuhmm.fit(values, model, warmup=20, draws=100, **QUIETLY).regimes().to_dict("records")
    assert state["intercept"] == pytest.approx(2, abs=0.25)
    assert state["constant"] == pytest.approx(7, abs=0.9)


def test_a_failed_series_gives_the_same_exit_code_again(run, data_file):
    for _ in range(2):
        assert "'none' failed" in run("fit data.csv -o run.nc --warmup 5 --draws 5", code=1).err
