"""What covariates on the transitions, durations and Hamilton's form cost a sweep, on one core.

python -m bench.switching [--backend B]
"""

import argparse

import numpy as np
import pandas as pd

from bench.timing import Shape, Timer, persistent_series, take_turns
from gpuhmm import Autoregressive, FiniteHMM, Gaussian

STATES = 3
LENGTH = 1000
CHAINS = 8


def regular_visits(states, length, shape, random):
    """Each has this shape and a mean of 20 steps, and the levels are two standard deviations apart."""
    lengths = random.geometric(shape / 20, (length, shape)).sum(axis=1)
    visited = np.cumsum(random.integers(1, states, length)) % states
    return 2.0 * np.repeat(visited, lengths)[:length] + random.normal(size=length)


def comparisons(series):
    """By name: the data and the model, and then those of the plain sweep."""
    random = np.random.default_rng(0)
    data = persistent_series(STATES, series, LENGTH)
    tables = [
        pd.DataFrame({"y": own, "a": random.normal(size=LENGTH), "b": random.normal(size=LENGTH)}) for own in data
    ]
    driven = FiniteHMM(Gaussian(), states=STATES, transition_covariate=["a", "b"])
    yield "two covariates, K = 3", (tables, driven), (data, FiniteHMM(Gaussian(), states=STATES))
    for states, shape in ((2, 8), (3, 2), (3, 8), (4, 8), (8, 8), (3, 16)):
        data = [regular_visits(states, LENGTH, shape, random) for _ in range(series)]
        timed = FiniteHMM(Gaussian(), states=states, durations="negative_binomial")
        yield f"durations of shape {shape}, K = {states}", (data, timed), (data, FiniteHMM(Gaussian(), states=states))
    data = persistent_series(2, series, LENGTH)
    forms = (FiniteHMM(Autoregressive(order=4, lags_of=form), states=2) for form in ("deviations", "values"))
    yield "Hamilton's form with 4 lags, K = 2", *((data, model) for model in forms)


def sweep_costs(backend, lanes, sweeps, rounds):
    """For each comparison, in nanoseconds a lane-step: its own, and the plain one."""
    found = {}
    for name, *cases in comparisons(series=lanes // CHAINS):
        timers = [
            Timer(Shape(data, CHAINS, family=own.emission), own, backend, sweeps, threads=1) for data, own in cases
        ]
        found[name] = [round(timer.row["ns"], 2) for timer in take_turns(timers, 1 + rounds)]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu")
    for name, (own, plain) in sweep_costs(parser.parse_args().backend, 128, 600, rounds=2).items():
        print(f"{name:36} {own:5.1f} ns a lane-step, which is {own / plain:.1f} times the plain {plain:.1f}")


if __name__ == "__main__":
    main()
