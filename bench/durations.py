"""Whether durations recover simulated visits and decode better than the plain model.

python -m bench.durations [--series N]
"""

import argparse

import numpy as np
import pandas as pd

import gpuhmm

MEANS = np.array([20, 40, 12])
SHAPE = 8
STEPS = 3000
APART = 1.2  # the levels, in standard deviations of the noise
# Each draws whole lengths with these means. Only the first is the model's.
LENGTHS = {
    "negative binomial": lambda random, means: random.geometric(SHAPE / means, (SHAPE, len(means))).sum(axis=0),
    "lognormal": lambda random, means: np.ceil(means * random.lognormal(-0.06, 0.3, len(means))).astype(int),
    "uniform": lambda random, means: random.integers(means // 2, means + means // 2 + 1),
    "geometric": lambda random, means: random.geometric(1 / means),
}


def row_for(draw_lengths, series, random):
    visited = np.cumsum(random.integers(1, 3, (series, STEPS)), axis=1) % 3
    lengths = np.array([draw_lengths(random, MEANS[own]) for own in visited])
    paths = np.array([np.repeat(*pair)[100 : 100 + STEPS] for pair in zip(visited, lengths, strict=True)])
    data = list(APART * paths + random.normal(size=paths.shape))
    model = gpuhmm.FiniteHMM(gpuhmm.Gaussian(), states=3)
    timed, plain = (gpuhmm.fit(data, model, durations=own, progress=False) for own in ("negative_binomial", None))
    truth = pd.Series(lengths.ravel()).groupby(visited.ravel())
    table = timed.regimes()
    row = {"converged": (timed.status == "converged").mean()}
    for name, values in (("dwell", truth.mean()), ("dwell_sd", truth.std())):
        own = values[table["state"]].to_numpy()
        row[f"{name} over truth"] = np.median(table[name] / own)
        row[f"{name} covered"] = ((table[f"{name}_lower"] <= own) & (own <= table[f"{name}_upper"])).mean()
    for name, fit in (("wrong", timed), ("wrong when plain", plain)):
        row[name] = (fit.states()["state"] != paths.ravel()).mean()
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=40)
    series = parser.parse_args().series
    rows = {name: row_for(draw, series, np.random.default_rng(0)) for name, draw in LENGTHS.items()}
    print(pd.DataFrame(rows).round(3).to_string())


if __name__ == "__main__":
    main()
