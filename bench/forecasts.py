"""How often default fits converge on flu and storms, and how often their 90% forecast intervals cover.

python -m bench.forecasts DATA_FOLDER [--seed S]

Each series is cut at a random origin, and forecast four steps on. The flu districts' last year is also
scored under each way of pooling them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import gpuhmm

STEPS, BUDGET = 4, 3000
# The file, its value column, the least steps before an origin, and how many series to take.
CASES = {"flu": ("flu_districts.csv", "count", 104, 140), "storms": ("storms.csv", "wind", 8, 250)}
POOLINGS = {"partly pooled": {"pooled": True}, "wholly pooled": {"pooled": True, "vary": "none"}, "independent": {}}


def coverage(table, value, least, count, random):
    ends = table.groupby("series")["t"].max()
    ends = ends[ends >= least + STEPS].head(count)
    origins = pd.Series(random.integers(least, ends - STEPS + 1), ends.index)
    past = table[table["t"] <= table["series"].map(origins)]
    fit = gpuhmm.fit(past[["series", "t", value]], max_sweeps=BUDGET, progress=False)
    ahead = fit.forecast(STEPS).merge(table, left_on=["series", "time"], right_on=["series", "t"])
    return ahead[value].between(ahead["q5"], ahead["q95"]).groupby(ahead["step"]).mean()


def score_last_year(table):
    is_held_out = table["t"] > table["t"].max() - 52
    for name, keys in POOLINGS.items():
        fit = gpuhmm.fit(table[~is_held_out], progress=False, **keys)
        score = fit.score(table[is_held_out])["log_likelihood"].sum(skipna=False)
        converged = (fit.status == "converged").mean()
        print(f"flu, {name}: the last year scores {score:,.0f}, and {converged:.0%} converged", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name, (file, *case) in CASES.items():
        table = pd.read_csv(options.folder / file, dtype={"series": str})[["series", "t", case[0]]]
        covered = coverage(table, *case, np.random.default_rng(options.seed))
        print(f"{name}: covered at steps 1 to {STEPS}: {', '.join(f'{share:.0%}' for share in covered)}", flush=True)
    fit = gpuhmm.fit(options.folder / "flu_districts.csv", max_sweeps=BUDGET, progress=False)
    print(f"flu: {(fit.status == 'converged').sum()} of {len(fit.series)} converged within {BUDGET:,} sweeps")
    print(fit.summary()["regimes"].value_counts().sort_index().to_dict())
    score_last_year(pd.read_csv(options.folder / "flu_districts.csv"))


if __name__ == "__main__":
    main()
