"""A density's total, moments, distribution function and draws, worked out from its log density alone.

Each set of parameters gets a grid of its own, which starts over the whole support and is refined where the mass is.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from gpuhmm.families.supports import MAX_COUNT, wrapped

ROUNDS = 12  # of refining, each of which can narrow a cell some twentyfold
POINTS = 64  # that a round adds
TEMPERING = 1 / 3  # the power of the density that the points follow, which leaves enough of them in the tails
TOGETHER = 256  # sets of parameters at a time
MOST_MOMENTS, SPACING = 4096, 32  # with more sets than the first, moments are worked out at one in so many
LogDensity = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of [set, point], under [set, parameter]


class _Scale(NamedTuple):
    """The grid is of u, between two limits."""

    low: float
    high: float
    value: Callable[[Any], Any] = np.positive
    inverse: Callable[[Any], Any] = np.positive
    log_slope: Callable[[Any], Any] = np.zeros_like


SCALES = {
    "real": _Scale(-70, 70, np.sinh, np.arcsinh, lambda u: np.logaddexp(u, -u) - np.log(2)),
    "positive": _Scale(-200, 70, np.exp, lambda y: np.log(np.maximum(y, 0)), np.positive),
    "unit": _Scale(-200, 36, expit, lambda y: logit(np.clip(y, 0, 1)), lambda u: log_expit(u) + log_expit(-u)),
    "angle": _Scale(-np.pi, np.pi, inverse=wrapped),
    "counts": _Scale(-1, MAX_COUNT),  # a cell holds the whole numbers after its lower end
    "binary": _Scale(-1, 1),
}


class Tabulated:
    """Its methods take parameters as [row, parameter], where rows may repeat."""

    def __init__(self, log_density: LogDensity, support: str, points: int = POINTS) -> None:
        self._log_density = log_density
        self._support = support
        self._scale = SCALES[support]
        self._discrete = support in ("counts", "binary")
        self._points = points

    def log_totals(self, parameters: np.ndarray, likely: np.ndarray) -> np.ndarray:
        """`likely` has some values for each row at which there may be mass."""
        return self._grid(parameters, likely)[2]

    def moments(self, parameters: np.ndarray) -> np.ndarray:
        """[2, row]: the mean and the standard deviation, which for an angle are circular.

        Covariates make a set for each step, and these differ only in the first parameter, so most are interpolated.
        """
        distinct, places = np.unique(parameters[:, ::-1], axis=0, return_inverse=True)
        distinct = distinct[:, ::-1]
        firsts = np.append(True, (distinct[1:, 1:] != distinct[:-1, 1:]).any(axis=1))
        spacing = SPACING if len(distinct) > MOST_MOMENTS else 1
        knots = np.flatnonzero(firsts | np.roll(firsts, -1) | (np.arange(len(distinct)) % spacing == 0))
        found = np.empty((2, len(knots)))
        for rows, sets, edges, shares in self._grids(distinct[knots]):
            found[:, rows] = self._moments(edges, shares)[:, sets]
        after = np.searchsorted(knots, np.arange(len(distinct)))
        before = np.where(knots[after] == np.arange(len(distinct)), after, after - 1)
        low, high = distinct[knots[before], 0], distinct[knots[after], 0]
        share = (distinct[:, 0] - low) / np.where(after > before, high - low, 1)
        change = found[:, after] - found[:, before]
        change[0] = wrapped(change[0]) if self._support == "angle" else change[0]
        return (found[:, before] + share * change)[:, places]

    def cdf(self, values: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            places = np.floor(values) if self._discrete else self._scale.inverse(values)
        found = np.empty(len(values))
        for rows, sets, edges, shares in self._grids(parameters):
            found[rows] = _interpolated(places[rows], sets, edges, _from_zero(shares))
        return found

    def draw(self, random: np.random.Generator, parameters: np.ndarray) -> np.ndarray:
        levels = 1 - random.random(len(parameters))
        found = np.empty(len(parameters))
        for rows, sets, edges, shares in self._grids(parameters):
            found[rows] = _interpolated(levels[rows], sets, _from_zero(shares), edges)
        return np.ceil(found) if self._discrete else self._scale.value(found)

    def _moments(self, edges: np.ndarray, shares: np.ndarray) -> np.ndarray:
        middles = self._scale.value((edges[:, :-1] + edges[:, 1:] + self._discrete) / 2)
        if self._support == "angle":
            centre = (shares * np.exp(1j * middles)).sum(axis=1)
            return np.array([np.angle(centre), np.sqrt(-2 * np.log(np.abs(centre)))])
        means = (shares * middles).sum(axis=1)
        return np.array([means, np.sqrt((shares * (middles - means[:, None]) ** 2).sum(axis=1))])

    def _grids(self, parameters: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """Some of the rows, the place of each among some grids, and those grids' edges and cells' shares."""
        distinct, places = np.unique(parameters, axis=0, return_inverse=True)
        for first in range(0, len(distinct), TOGETHER):
            rows = np.flatnonzero(places // TOGETHER == first // TOGETHER)
            own = distinct[first : first + TOGETHER]
            yield rows, places[rows] - first, *self._grid(own, own[:, :0])[:2]

    def _grid(self, parameters: np.ndarray, likely: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells' edges, their shares of the mass, and the log of its total.

        The parameters' own values are among the first edges, since a narrow density usually lies at one of them.
        """
        low, high = self._scale[:2]
        with np.errstate(all="ignore"):
            firsts = self._scale.inverse(np.hstack([parameters, likely]))
        firsts = np.clip(np.nan_to_num(np.rint(firsts) if self._discrete else firsts), low, high)
        edges = np.sort(np.pad(firsts, ((0, 0), (1, 1)), constant_values=(low, high)), axis=1)
        logs = self._logs(edges, parameters)
        weights = np.diff(edges)
        with np.errstate(all="ignore"):
            for _ in range(ROUNDS):
                added = self._spread_over(edges, weights)
                order = np.argsort(edges := np.hstack([edges, added]), axis=1, kind="stable")
                edges = np.take_along_axis(edges, order, axis=1)
                logs = np.take_along_axis(np.hstack([logs, self._logs(added, parameters)]), order, axis=1)
                top = logs.max(axis=1, keepdims=True)
                highest = np.maximum(logs[:, 1:], logs[:, :-1]) - top
                room = np.maximum(np.diff(edges) - self._discrete, 0)
                weights = np.sqrt(room * np.exp(TEMPERING * highest)) + 1e-300
            falls = np.maximum(np.abs(np.diff(logs)), 1e-12)
            masses = room * np.exp(highest) * -np.expm1(-falls) / falls  # the density is log-linear within a cell
            masses += self._discrete * (np.diff(edges) > 0) * np.exp(logs[:, 1:] - top)
            totals = masses.sum(axis=1)
            return edges, masses / totals[:, None], top[:, 0] + np.log(totals)

    def _spread_over(self, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """New points, of which each cell gets its weight's share. Counts are spaced evenly in their logs."""
        sets = np.repeat(np.arange(len(edges)), self._points)
        levels = np.tile((np.arange(self._points) + 0.5) / self._points, len(edges))
        sums = _from_zero(weights / weights.sum(axis=1, keepdims=True))
        if self._discrete:
            return np.rint(np.exp(_interpolated(levels, sets, sums, np.log(edges + 2))) - 2).reshape(len(edges), -1)
        return _interpolated(levels, sets, sums, edges).reshape(len(edges), -1)

    def _logs(self, edges: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """The log density of u. Where the formula gives no number, there is no mass."""
        with np.errstate(all="ignore"):
            logs = self._log_density(self._scale.value(edges), parameters) + self._scale.log_slope(edges)
        return np.where(np.isfinite(logs) & ~(self._discrete & (edges < 0)), logs, -1e300)


def _from_zero(shares: np.ndarray) -> np.ndarray:
    return np.pad(shares.cumsum(axis=1), ((0, 0), (1, 0)))


def _interpolated(points: np.ndarray, sets: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """`np.interp`, where each point has its own row of the inputs and the outputs. The cells are found by bisection."""
    low = np.zeros(len(points), np.int64)
    high = np.full(len(points), inputs.shape[1] - 1)
    for _ in range(inputs.shape[1].bit_length()):
        middle = (low + high + 1) // 2
        beyond = inputs[sets, middle] < points
        low = np.where(beyond & (middle < high), middle, low)
        high = np.where(beyond, high, middle)
    widths = inputs[sets, high] - inputs[sets, low]
    shares = np.clip((points - inputs[sets, low]) / np.where(widths > 0, widths, 1), 0, 1)
    return outputs[sets, low] + shares * (outputs[sets, high] - outputs[sets, low])
