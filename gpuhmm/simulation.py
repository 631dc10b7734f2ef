"""Series with known regimes, for trying the sampler out."""

import numpy as np
import pandas as pd
import psutil

from gpuhmm import fields
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.data.dataset import MAX_SERIES_STEPS
from gpuhmm.errors import InputError

FAMILIES = ("gaussian", "poisson", "categorical")
SWITCHING = 0.05
MAX_ROWS = 200_000_000
ROW_BYTES = 80  # at the peak of making and writing the table


def simulate(series: int, length: int, states: int, family: str = "gaussian", seed: int = 0) -> pd.DataFrame:
    """A long table of persistent, well-separated regimes: series, t, value, and the true state."""
    shape = fields.whole("series", series, 1, MAX_ROWS), fields.whole("length", length, 1, MAX_SERIES_STEPS)
    if series * length > MAX_ROWS:
        raise InputError(f"that is {series * length:,} rows; the limit is {MAX_ROWS:,}")
    if (needed := series * length * ROW_BYTES) > (free := psutil.virtual_memory().available):
        raise InputError(f"{series * length:,} rows need {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} is free")
    fields.whole("states", states, 1, MAX_STATES)
    random = np.random.default_rng(fields.whole("seed", seed, 0, 2**63 - 1))
    jumps = (random.random(shape) < SWITCHING) * random.integers(1, max(states, 2), shape)
    jumps[:, 0] = random.integers(states, size=series)
    path = np.cumsum(jumps, axis=1).ravel() % states
    names = [f"s{index + 1:0{len(str(series))}}" for index in range(series)]
    return pd.DataFrame(
        {
            "series": pd.Categorical.from_codes(np.repeat(np.arange(series), length), names),
            "t": np.tile(np.arange(length), series),
            "value": _emit(path, states, fields.choice("family", family, FAMILIES), random),
            "state": path,
        }
    )


def _emit(path: np.ndarray, states: int, family: str, random: np.random.Generator) -> np.ndarray:
    if family == "poisson":
        return random.poisson((1 + 2.0 * path) ** 2)
    if family == "categorical":  # each state favours two symbols of its own
        favoured, other = 2 * path + random.integers(2, size=len(path)), random.integers(2 * states, size=len(path))
        return np.array([f"c{code}" for code in range(2 * states)])[
            np.where(random.random(len(path)) < 0.9, favoured, other)
        ]
    return np.round(4.0 * path + random.normal(size=len(path)), 4)
