"""Switching regressions of economics, beside the maximum-likelihood estimates that statsmodels tests itself on."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gpuhmm
from bench.validation.common import Rows
from bench.validation.real import interval
from gpuhmm import Autoregressive, FiniteHMM, Gaussian

# Each has its file, its family, the published log-likelihood and the estimates.
CASES = {
    "GNP, Hamilton's form": (
        "hamilton_gnp.csv",
        Autoregressive(order=4, lags_of="deviations"),
        -181.26339,
        {
            "transition": [[0.754673, 0.245327], [0.095915, 0.904085]],
            "mean": [-0.358811, 1.163516],
            "sd": [0.591368**0.5] * 2,
            "coefficient": [[0.013486, -0.057521, -0.246983, -0.212923]] * 2,
        },
    ),
    "Federal funds, levels": (
        "fedfunds.csv",
        Gaussian(shared="sd"),
        -508.63592,
        {
            "transition": [[0.9820939, 0.0179061], [0.0503587, 0.9496413]],
            "mean": [3.70877, 9.556793],
            "sd": [4.441818**0.5] * 2,
        },
    ),
    "Federal funds, one lag": (
        "fedfunds.csv",
        Autoregressive(shared="sd"),
        -264.71069,
        {
            "transition": [[0.6378175, 0.3621825], [0.1306295, 0.8693705]],
            "constant": [0.724457, -0.0988764],
            "coefficient": [0.7631424, 1.061174],
            "sd": [0.478277**0.5] * 2,
        },
    ),
}


def economics(folder: Path) -> Rows:
    rows = [["Model", "Quantity", "Published", "gpuhmm"]]
    for name, (file, family, published, estimates) in CASES.items():
        at_estimates, sampled = (
            gpuhmm.fit(
                folder / file, FiniteHMM(family, initial="stationary", **keys), parameter_draws=2000, progress=False
            )
            for keys in ({"given": estimates}, {"states": 2})
        )
        found = at_estimates.posterior["log_likelihood"].item()
        rows.append([name, "log L at the estimates", f"{published:.4f}", f"{found:.4f}"])
        rows.append(["", "status", "", sampled.status.item()])
        rows += _intervals(sampled.relabelled(), estimates)
    return rows


def _intervals(draws: Any, estimates: dict[str, Any]) -> Iterator[list[str]]:
    for name, values in estimates.items():
        published = np.reshape(values, (2, -1))
        own = draws[name].to_numpy().reshape(-1, *published.shape)
        is_shared = (published[0] == published[1]).all()
        for state, place in np.ndindex(1 if is_shared else 2, published.shape[1]):
            if name != "transition" or state == place:
                lag = f" of lag {place + 1}" * (name == "coefficient")
                label = {"transition": "stay"}.get(name, name) + lag + f", state {state}" * (not is_shared)
                yield [
                    "",
                    label,
                    f"{published[state, place]:.3f}",
                    interval(own[:, state, place], published[state, place]),
                ]
