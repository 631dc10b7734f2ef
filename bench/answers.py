"""Time the answers for many ragged series by the command line, on one core, and for a pooled fit's many members.

    python -m bench.answers [--series N] [--against CHECKOUT]

With another checkout, that one makes the fit, and the two take turns to answer from it. Each keeps its best time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import gpuhmm
from bench.recovery import regimes

HERE = Path(__file__).parents[1]
ANSWERS = {
    "states": "states run.nc -o out.csv",
    "states --filtered": "states run.nc --filtered -o out.csv",
    "forecast": "forecast run.nc --steps 10 -o out.csv",
    "check": "check run.nc -o out.csv",
    "summary --regimes": "summary run.nc --regimes out.csv",
}


def ragged_table(series: int, shortest: int, longest: int) -> pd.DataFrame:
    """Each has one to five regimes."""
    random = np.random.default_rng(0)
    paths = (regimes(random, random.integers(shortest, longest), 1 + place % 5) for place in range(series))
    parts = {f"s{place}": pd.Series(random.normal(4.0 * path), name="y") for place, path in enumerate(paths)}
    return pd.concat(parts, names=["series", "t"]).reset_index()


def command_seconds(checkout: Path, line: str, folder: str) -> float:
    settings = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "gpuhmm", *line.split()], cwd=folder, env=settings, check=True, capture_output=True
    )
    return time.perf_counter() - began


def answer_seconds(series: int, checkouts: dict[str, Path], rounds: int) -> pd.DataFrame:
    """A first round, which compiles, is never the best."""
    best = pd.DataFrame(np.inf, list(ANSWERS), list(checkouts))
    with tempfile.TemporaryDirectory() as folder:
        ragged_table(series, 100, 2000).to_csv(f"{folder}/data.csv", index=False)
        command_seconds([*checkouts.values()][-1], "fit data.csv -o run.nc --backend cpu --max-sweeps 1500", folder)
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        for answer, line in [*ANSWERS.items()] * rounds:
            for name, checkout in checkouts.items():
                best.loc[answer, name] = min(best.loc[answer, name], command_seconds(checkout, line, folder))
    best.loc["together"] = best.sum()
    return best.assign(ratio=best["other"] / best["this"]) if "other" in checkouts else best


def pooled_seconds(members: int) -> dict[str, float]:
    """Of `decode` and `score`, for new data from each member."""
    table = ragged_table(members, 40, 60)
    fit = gpuhmm.fit(table, pooled=True, warmup=50, draws=50, backend="cpu", progress=False)
    later = table.assign(t=table["t"] + table.groupby("series")["t"].transform("size"))
    seconds = {}
    for name in ("decode", "score") * 2:  # the first of each compiles
        began = time.perf_counter()
        getattr(fit, name)(later, backend="cpu")
        seconds[name] = round(time.perf_counter() - began, 2)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checkouts = {"this": HERE} | ({"other": options.against} if options.against else {})
    print(answer_seconds(options.series, checkouts, options.rounds).round(2), flush=True)
    for members in (200, 2000):
        print(f"{members} pooled members:", pooled_seconds(members), flush=True)


if __name__ == "__main__":
    main()
