"""Updates, model checks and filtered states: what they cost, and how right they are.

python -m bench.living [--only PART]... [--data FOLDER] [--seed S]
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import gpuhmm
from bench.recovery import regimes
from gpuhmm import FiniteHMM, Gaussian
from gpuhmm.simulation import simulate


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def update(options):
    table = simulate(200, 1010, 4, seed=options.seed).drop(columns="state")
    old, new = gpuhmm.fit(table[table["t"] < 1000], progress=False), table[table["t"] >= 1000]
    gpuhmm.fit(table[:100], progress=False).update(table[100:101], progress=False)  # compiles
    fresh, whole = timed(lambda: gpuhmm.fit(table, seed=1, progress=False))
    updated, seconds = timed(lambda: old.update(new, progress=False))
    gaps = fresh.distribution().sub(updated.distribution(), fill_value=0).abs().max(axis=1)
    converged = (updated.status == "converged").mean()
    print(
        f"update: {seconds:.1f} s, {seconds / whole:.2f} of a fresh fit's; {(gaps <= 0.1).mean():.1%} within "
        f"0.1; {converged:.1%} converged"
    )


def check(options):
    random = np.random.default_rng(options.seed)
    for gap in (2.0, 4.0):
        levels = gap * np.array([regimes(random, 600, 2) for _ in range(200)])
        noise = random.normal(size=levels.shape)
        cases = {
            "right": noise,
            "autocorrelated": signal.lfilter([0.75**0.5], [1, -0.5], noise),
            "Student-t": random.standard_t(3, noise.shape),
        }
        for name, own in cases.items():
            passed = gpuhmm.fit(list(levels + own), FiniteHMM(Gaussian(), states=2), progress=False).check()[
                "fits_well"
            ]
            print(f"check: levels {gap:g} apart, {name}: {passed.mean():.1%} pass", flush=True)


def answers(options):
    fit = gpuhmm.fit(
        simulate(2000, 1000, 4, seed=options.seed).drop(columns="state"), warmup=200, draws=200, progress=False
    )
    for name, answer in {
        "states": fit.states,
        "filtered": lambda series: fit.states(series, filtered=True),
        "check": fit.check,
    }.items():
        answer(fit.series[:2])  # compiles
        seconds, peaks = timed(lambda answer=answer: answer(None))[1], []
        for count in (300, 600):
            tracemalloc.start()
            size = answer(fit.series[:count]).memory_usage(deep=True).sum()
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB for {size / 1e6:.1f}")
            tracemalloc.stop()
        print(
            f"{name}: {seconds:.1f} s; peak memory beside the output's, for 300 and 600 series: {', '.join(peaks)}",
            flush=True,
        )


def statsmodels(options):
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    growth = pd.read_csv(options.data / "hamilton_gnp.csv")["growth"].to_numpy()
    peer = MarkovRegression(growth, 2).fit(search_reps=20)
    fit = gpuhmm.fit(growth, FiniteHMM(Gaussian(shared="sd"), states=2, initial="stationary"), progress=False)
    theirs, ours = (
        peer.filtered_marginal_probabilities[:, peer.params[2:4].argmin()],
        fit.states(filtered=True, probabilities=True)["p_0"],
    )
    print(f"GNP: the filtered probabilities differ from statsmodels' by {np.abs(ours - theirs).mean():.3f} on average")


def main():
    parts = {part.__name__: part for part in (update, check, answers, statsmodels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder with hamilton_gnp.csv")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.only or list(parts)[: None if options.data else -1]:
        parts[name](options)


if __name__ == "__main__":
    main()
