"""The sets of values that a density can be for, and what default priors are scaled by."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from gpuhmm.data.dataset import Dataset
from gpuhmm.errors import InputError

MAX_COUNT = 1e10  # float32 rounds such a count by a two-hundredth of its standard deviation
MOST_POSITIVE = 1e30  # features are pairs of float32
TURN = 2 * np.pi


class Sample(NamedTuple):
    """One series' observed values, less any zeros that have a mass of their own, and robust measures of them.

    The measures are of the logs of positive values, of the logits of proportions, and otherwise of the values.
    """

    values: np.ndarray
    centre: float
    spread: float
    noise: float  # a guess at the standard deviation within a state

    @property
    def reach(self) -> float:
        """A standard deviation for a state's level. A wide prior makes a needless state dear."""
        return min(8 * self.spread, max(2 * self.spread, 3))

    @property
    def precision_prior(self) -> dict[str, list[float]]:
        """It allows any wider state, and its tail keeps one from collapsing onto tied values."""
        return {"gamma": [1, self.noise**2 / 10]}


class Support(NamedTuple):
    description: str
    holds: Callable[[np.ndarray], Any]
    scale: Callable[[np.ndarray], np.ndarray]  # on which states have like spreads
    continuous: bool = True
    has_zero_mass: bool = False
    pace: Callable[[np.ndarray], float] = lambda y: 1.0  # how fast these values move on that scale, as their link does

    def check(self, dataset: Dataset, family: str) -> None:
        """An infinity fails its own series later."""
        values = dataset.values[:, 0]
        for row in np.flatnonzero(np.isfinite(values) & ~self.holds(values))[:1]:
            need = f"as the {family} family needs in column {dataset.columns[0]!r}"
            raise InputError(f"{dataset.locate(row)}: {values[row]:.10g} is not {self.description}, {need}")


SUPPORTS = {
    "real": Support("a number", np.isfinite, np.positive),
    "positive": Support(
        f"a number from 0 to {MOST_POSITIVE:g}", lambda y: (y >= 0) & (y <= MOST_POSITIVE), np.log, True, True
    ),
    "unit": Support("a proportion, from 0 and below 1", lambda y: (y >= 0) & (y < 1), logit, True, True),
    "angle": Support(
        "an angle in radians, from −2π to 2π", lambda y: np.abs(y) <= TURN + 0.01, np.positive, pace=lambda y: 0.0
    ),
    "counts": Support(
        f"a count, a whole number from 0 to {MAX_COUNT:g}",
        lambda y: (y >= 0) & (y <= MAX_COUNT) & (y == np.floor(y)),
        lambda y: np.arcsinh(np.sqrt(y)),
        False,
        pace=lambda y: np.sqrt(y / (1 + y)).sum() / (2 * max(len(y), 1)),
    ),
    "binary": Support("0 or 1", lambda y: (y == 0) | (y == 1), np.positive, False, pace=lambda y: 0.0),
}
WITH_ONES = SUPPORTS["unit"]._replace(description="a proportion, from 0 to 1", holds=lambda y: (y >= 0) & (y <= 1))


def count_prior(counts: np.ndarray, shape: float | None = None) -> list[float]:
    """The default shape and rate of the gamma prior on a mean count.

    It has the mean of the count that an event falls in, which covers bursts however rare. A shape under 1 would pile
    its mass near 0, and make twin states there.
    """
    counts = counts if len(counts) else np.zeros(1)
    level = counts @ counts / (counts.sum() or 1)
    shape = float(shape or np.clip(counts.mean() ** 2 / (counts.var() or 1), 1, 2))
    return [shape, shape / max(float(level), 1)]


def draw_poisson(random: np.random.Generator, means: np.ndarray) -> np.ndarray:
    """NumPy refuses a mean that is NaN or vast."""
    return np.where(np.isnan(means), np.nan, random.poisson(np.fmin(means, 1e18)))


def wrapped(angles: np.ndarray, centre: Any = 0.0) -> np.ndarray:
    """Within half a turn of the centre."""
    return angles - TURN * np.rint((angles - centre) / TURN)


def circular_mean(angles: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    return np.angle(np.exp(1j * angles).sum(axis=0))
