"""Each feature's time through Python and the command line, on a small and a large input, once compiled.

python -m bench.features [--only NAME]... [--series N]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import gpuhmm
from gpuhmm import FiniteHMM

GIVEN = {"initial": [0.5, 0.5], "transition": [[0.96, 0.04], [0.04, 0.96]], "mean": [0, 2.5], "sd": [1, 1]}
NEW_STEPS = 20
# Each has its value columns, then any others, and its keywords, which are also its flags.
FITS = {
    "default": (["y"], [], {}),
    "regime count": (["y"], [], {"regime_count": 2}),
    "varying levels": (["shifted"], [], {"pooled": True}),
    "varying spreads": (["y"], [], {"pooled": True, "family": "gaussian", "vary": "spread"}),
    "varying transitions": (["y"], [], {"states": 2, "pooled": True, "family": "gaussian", "vary": "transitions"}),
    "finite": (["y"], [], {"states": 2}),
    "given": (["y"], [], {"given": GIVEN}),
    "given means": (["y"], [], {"given": {"mean": GIVEN["mean"]}}),
    "durations": (["y"], [], {"states": 2, "durations": "negative_binomial"}),
    "hamilton": (["y"], [], {"states": 2, "order": 4, "lags_of": "deviations"}),
    "binomial": (["hits"], ["n"], {"trials": "n"}),
    "multinomial": (["hits", "misses"], [], {"family": "multinomial"}),
    "logit": (["choice"], ["x"], {"covariate": "x"}),
    "known errors": (["y"], ["e"], {"error": "e"}),
    "beta with ones": (["share"], [], {"family": "beta"}),
}
# Each has the fit that it is asked of, its call and its command.
ANSWERS = {
    "states": ("default", lambda fit: fit.states(), "states {} -o out.csv"),
    "regimes": ("default", lambda fit: fit.regimes(), "summary {} --regimes out.csv"),
    "hierarchy": ("default", lambda fit: fit.hierarchy(), "summary {} --hierarchy out.csv"),
    "latest": ("default", lambda fit: fit.latest(), "latest {} -o out.csv"),
    "groups": ("default", lambda fit: fit.groups(), "groups {} -o out.csv"),
    "compare": ("default", lambda fit: fit.compare("finite.nc"), "compare {} finite.nc -o out.csv"),
    "report": ("default", lambda fit: fit.report("out.html"), "report {} -o out.html"),
    "score": ("default", lambda fit: fit.score("new.csv"), "score {} new.csv -o out.csv"),
    "update": ("default", lambda fit: fit.update("new.csv", progress=False), "update {} new.csv -o out.nc --force"),
    "members": ("varying levels", lambda fit: fit.members(), "summary {} --members out.csv"),
    "states, given": ("given", lambda fit: fit.states(), "states {} -o out.csv"),
    "states, durations": ("durations", lambda fit: fit.states(), "states {} -o out.csv"),
    "regimes, durations": ("durations", lambda fit: fit.regimes(), "summary {} --regimes out.csv"),
    "forecast, durations": ("durations", lambda fit: fit.forecast(10), "forecast {} --steps 10 -o out.csv"),
    "states, hamilton": ("hamilton", lambda fit: fit.states(), "states {} -o out.csv"),
    "regimes, hamilton": ("hamilton", lambda fit: fit.regimes(), "summary {} --regimes out.csv"),
    "states, logit": ("logit", lambda fit: fit.states(), "states {} -o out.csv"),
}


def simulated(series, steps):
    """Two regimes, with visits of 15 to 35 steps, seen through each kind of value."""
    random = np.random.default_rng(series)
    lengths = random.integers(15, 36, series * steps // 15 + 1)
    path = np.repeat(np.arange(len(lengths)) % 2, lengths)[: series * steps]
    owners, times = np.divmod(np.arange(len(path)), steps)
    x, noise = random.normal(size=(2, len(path)))
    trials = random.integers(5, 60, len(path))
    hits = random.binomial(trials, 0.3 + 0.2 * path)
    table = {"series": owners, "t": times, "y": 2.5 * path + noise, "x": x, "e": random.uniform(0.2, 0.6, len(path))}
    table |= {"shifted": table["y"] + random.normal(size=series)[owners], "n": trials}
    table |= {"hits": hits, "misses": trials - hits}
    table["choice"] = np.where(random.logistic(size=len(path)) < np.where(path, 3 * x, 1 - x), "left", "right")
    table["share"] = np.where(random.random(len(path)) < 0.1 * path, 1, random.beta(3 + 9 * path, 6))
    return pd.DataFrame(table)


def seconds(task):
    began = time.perf_counter()
    task()
    return time.perf_counter() - began


def command(line):
    subprocess.run([sys.executable, "-m", "gpuhmm", *line], check=True, capture_output=True)


def time_fit(name, table):
    values, others, keys = FITS[name]
    table[["series", "t", *values, *others]].to_csv("data.csv", index=False)
    given = "".join(f"{key} = {own}\n" for key, own in keys.get("given", {}).items())
    Path("given.toml").write_text(f"[given]\n{given}")
    flags = ["--config", "given.toml", "--model=finite"][: 2 + ("states" in keys)]
    flags += [f"--value={value}" for value in values]
    flags += [
        f"--{key.replace('_', '-')}" + f"={own}" * (own is not True) for key, own in keys.items() if key != "given"
    ]
    model = FiniteHMM(states=keys["states"]) if "states" in keys else None
    keys = {key: own for key, own in keys.items() if key != "states"}
    in_python = seconds(lambda: gpuhmm.fit("data.csv", model, value=values, progress=False, **keys))
    return in_python, seconds(lambda: command(["fit", "data.csv", "-o", f"{name}.nc", "--force", *flags]))


def times(names, series, steps):
    """By name, in Python and then on the command line."""
    table = simulated(series, steps + NEW_STEPS)
    table[table["t"] >= steps][["series", "t", "y"]].to_csv("new.csv", index=False)
    fits = {*names, *(ANSWERS[name][0] for name in names if name in ANSWERS), *["finite"] * ("compare" in names)}
    found = {name: time_fit(name, table[table["t"] < steps]) for name in FITS if name in fits}
    for name in (name for name in ANSWERS if name in names):
        fit, call, line = ANSWERS[name]
        words = [word.format(f"{fit}.nc") for word in line.split()]
        in_python = seconds(lambda fit=fit, call=call: call(gpuhmm.load(f"{fit}.nc")))
        found[name] = in_python, seconds(lambda words=words: command(words))
    return pd.DataFrame(found, ["Python", "command"]).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[*FITS, *ANSWERS])
    parser.add_argument("--series", type=int, default=100, help="of the large input, each of 1,000 steps")
    options = parser.parse_args()
    names = options.only or [*FITS, *ANSWERS]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        times(names, 3, 200)  # which compiles
        found = {"small": times(names, 3, 200), "large": times(names, options.series, 1000)}
    print(pd.concat(found, axis=1).round(2).to_string())


if __name__ == "__main__":
    main()
