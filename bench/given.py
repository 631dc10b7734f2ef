"""Smoothing under given parameters, beside hmmlearn, on one core.

python -m bench.given [--sequences N] [--length T]
"""

import argparse
import time

import numba
import numpy as np
from hmmlearn.hmm import GaussianHMM

import gpuhmm
from bench.timing import persistent_series

STATES = 3


def peer(implementation):
    model = GaussianHMM(STATES, implementation=implementation)
    model.startprob_ = np.full(STATES, 1 / STATES)
    model.transmat_ = 0.85 * np.eye(STATES) + 0.15 / STATES
    model.means_ = 4.0 * np.arange(STATES)[:, None]
    model.covars_ = np.ones((STATES, 1))
    model.n_features = 1
    return model


def given_by(model):
    """The conversion that the manual shows."""
    sd = np.sqrt(np.diagonal(model.covars_, axis1=1, axis2=2))
    return {"initial": model.startprob_, "transition": model.transmat_, "mean": model.means_, "sd": sd}


def best_times(tasks, rounds):
    """They take turns."""
    best = dict.fromkeys(tasks, np.inf)
    for name in list(tasks) * rounds:
        began = time.perf_counter()
        tasks[name]()
        best[name] = min(best[name], time.perf_counter() - began)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=2000)
    parser.add_argument("--length", type=int, default=1000)
    options = parser.parse_args()
    numba.set_num_threads(1)
    data = persistent_series(STATES, options.sequences, options.length)
    stacked = np.concatenate(data)[:, None], [options.length] * options.sequences
    model = gpuhmm.FiniteHMM(gpuhmm.Gaussian(), given=given_by(peer("log")))

    def fitted(pooled):
        return gpuhmm.fit(data, model, pooled=pooled, backend="cpu", progress=False)

    pooled = fitted(True)
    tasks = {
        "hmmlearn": lambda: peer("log").predict_proba(*stacked),
        "hmmlearn, scaling": lambda: peer("scaling").predict_proba(*stacked),
        "state_probabilities": lambda: pooled.state_probabilities(backend="cpu"),
        "fit and state_probabilities": lambda: fitted(True).state_probabilities(backend="cpu"),
        "fit and states": lambda: fitted(True).states(probabilities=True, backend="cpu"),
        "fit and states, not pooled": lambda: fitted(False).states(probabilities=True, backend="cpu"),
    }
    best = best_times(tasks, rounds=5)
    for name, seconds in best.items():
        print(f"{name:30} {seconds:6.3f} s, {best['hmmlearn'] / seconds:4.1f} times as fast as hmmlearn")
    gap = np.abs(tasks["state_probabilities"]().to_numpy() - tasks["hmmlearn"]()).max()
    print(f"The probabilities differ by at most {gap:.1e}.")


if __name__ == "__main__":
    main()
