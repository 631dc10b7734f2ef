"""What covariates on the transitions cost, on one core.

python -m bench.switching [--backend B]
"""

import argparse

import numpy as np
import pandas as pd

from bench.timing import Shape, Timer, persistent_series, take_turns
from gpuhmm import FiniteHMM, Gaussian

STATES, LENGTH = 3, 1000


def sweep_costs(backend, lanes, sweeps, rounds):
    """In nanoseconds a lane-step."""
    data, random = persistent_series(STATES, lanes, LENGTH), np.random.default_rng(0)
    tables = [
        pd.DataFrame({"y": values, "a": random.normal(size=LENGTH), "b": random.normal(size=LENGTH)})
        for values in data[: lanes // 16]
    ]
    cases = {
        "plain": (Shape(data[: lanes // 16], 16), FiniteHMM(Gaussian(), states=STATES)),
        "two covariates": (Shape(tables, 16), FiniteHMM(Gaussian(), states=STATES, transition_covariate=["a", "b"])),
    }
    timers = take_turns(
        [Timer(shape, model, backend, sweeps, threads=1) for shape, model in cases.values()], 1 + rounds
    )
    return {name: round(timer.row["ns"], 2) for name, timer in zip(cases, timers, strict=True)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu")
    costs = sweep_costs(parser.parse_args().backend, 256, 300, rounds=4)
    print(costs, f"ratio {costs['two covariates'] / costs['plain']:.1f}")


if __name__ == "__main__":
    main()
