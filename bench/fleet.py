"""What the answers about a fleet cost beside `states`, and what varying levels and diagnosing many chains cost.

    python -m bench.fleet [--only answers|sweeps|chains] [--series N] [--length N]

Everything runs on one thread of the CPU, with the code already compiled.
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import numba
import numpy as np

import gpuhmm
from gpuhmm.simulation import simulate

QUIET = {"backend": "cpu", "progress": False}


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def answers(series, length, with_memory):
    """Each starts from the file, so that none finds another's work done."""
    data = simulate(series, length, states=3).drop(columns="state")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/run.nc"
        gpuhmm.fit(data, family="gaussian", warmup=150, draws=50, output=path, **QUIET)
        each = {
            "states": lambda names: gpuhmm.load(path).states(names),
            "latest": lambda names: gpuhmm.load(path).latest(names),
            "groups": lambda names: gpuhmm.load(path).groups(names),
            "compare, two fits": lambda names: gpuhmm.load(path).compare(path, series=names),
        }
        spent = {}
        for name, work in each.items():
            work(gpuhmm.load(path).series[:20])
            spent[name] = seconds(lambda work=work: work(None))
            peak = f", at most {_peak(work):,.0f} MB" if with_memory and name in ("latest", "groups") else ""
            print(f"{name}: {spent[name]:.2f} s, {spent[name] / spent['states']:.2f} times states{peak}", flush=True)
        gpuhmm.load(path).report(f"{folder}/run.html")
        print(f"The report has {Path(folder, 'run.html').stat().st_size / 1e6:.1f} MB.")


def _peak(work):
    tracemalloc.start()
    work(None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def sweeps():
    """The members are alike, so that both models have the same states."""
    random = np.random.default_rng(0)
    paths = np.cumsum(random.random((200, 400)) < 0.03, axis=1) % 3
    each = {
        "gaussian": random.normal(4 * paths),
        "negative_binomial": random.negative_binomial(10, 10 / (10 + 6.0**paths)),
    }
    each |= {"autoregressive": each["gaussian"], "poisson": random.poisson(6.0**paths)}
    for family, values in each.items():
        spent = {}
        for vary in ("none", "level"):

            def run(draws, family=family, values=values, vary=vary):
                keys = {"family": family, "vary": vary, "warmup": 50, "draws": draws, "parameter_draws": 4}
                return seconds(lambda: gpuhmm.fit(list(values), pooled=True, **keys, **QUIET))

            run(1)
            spent[vary] = run(401) - run(1)
        print(
            f"{family}: varying levels cost {spent['level'] / spent['none']:.2f} times the plain one",
            flush=True,
        )


def chains(length, count=4096):
    data = simulate(1, length, states=3).drop(columns="state")

    def diagnose(fit):
        return fit.summary(), fit.diagnostics(), fit.modes(), fit.regime_diagnostics()

    diagnose(gpuhmm.fit(data, family="gaussian", chains=64, warmup=20, draws=20, **QUIET))
    began = time.perf_counter()
    fit = gpuhmm.fit(data, family="gaussian", chains=count, **QUIET)
    sampling = time.perf_counter() - began
    share = seconds(lambda: diagnose(fit)) / sampling
    print(f"{count:,} chains: sampling {sampling:.1f} s, diagnosing {share:.3f} of that")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["answers", "sweeps", "chains"])
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--length", type=int, default=1000)
    parser.add_argument("--memory", action="store_true", help="also measure the peak of `latest` and `groups`")
    options = parser.parse_args()
    numba.set_num_threads(1)
    parts = {"answers": lambda: answers(options.series, options.length, options.memory), "sweeps": sweeps}
    parts["chains"] = lambda: chains(options.length)
    for name in [options.only] if options.only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
