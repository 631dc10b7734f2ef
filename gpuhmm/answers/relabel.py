"""Give regimes the same label in every draw that has one number of them.

The draws' regimes are clustered by their emissions and by when they occur, with one from each draw in each cluster. A
draw matches cleanly if no two of its regimes are nearest to the same cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.families.emission import Arrays, Emission
from gpuhmm.families.supports import circular_mean, wrapped
from gpuhmm.ragged import sums_by
from gpuhmm.results.convergence import Regimes
from gpuhmm.results.parameters import Parameters

PROBE_WEIGHT = 0.5  # of a probe's probability, beside an observation's standard deviation
NAME_WEIGHT = 1e6  # so that a name or number that the user gave outweighs all else
ROUNDS = 6
LEAST_VARIANCE = 1e-3  # of a cluster, where 1 is an observation's; keeps a chance agreement from deciding a match
RARE_SHARE = 0.05  # of an even share of the time
FEW_STEPS = 5  # a regime with so few is rare too, unless they are much of the series
MANY_STEPS = 50  # one with so many never is


@dataclass(frozen=True)
class Matched:
    """Results are [draw, regime, ...], over the chosen draws and in the order of the labels."""

    draws: np.ndarray  # their places among all the draws
    visited: Parameters
    labels: np.ndarray  # for all the draws' states: the label, −1 if unvisited, or −2 in a draw that wasn't chosen
    owners: np.ndarray  # [visited state]: its regime among those of all the chosen draws, or −1
    shares: np.ndarray  # [visited state]: of its regime's steps
    clean_share: float
    rare: np.ndarray  # [regime]
    angles: list[int]
    names: list[Any]  # [regime]: each one's number or name in the answers

    @property
    def count(self) -> int:
        return len(self.rare)

    @property
    def k_plus(self) -> int:
        """The likeliest among these draws."""
        return int(np.bincount(self.visited.k[self.draws]).argmax())

    def renamed(self, order: np.ndarray, names: list[Any]) -> "Matched":
        """With the regimes in this order, under these names."""
        return replace(self._in_order(np.tile(order, (len(self.draws), 1))), rare=self.rare[order], names=names)

    def _in_order(self, orders: np.ndarray) -> "Matched":
        """With each draw's regimes in an order of its own."""
        new_labels = np.argsort(orders, axis=1).ravel()[self.owners]
        chosen = self.owners >= 0
        labels = self.labels.copy()
        labels[labels >= 0] = new_labels[chosen]
        return replace(
            self, labels=labels, owners=np.where(chosen, self.owners // self.count * self.count + new_labels, -1)
        )

    def states(self) -> np.ndarray:
        """[draw, regime]: each one's state among the visited ones, where it has just one."""
        return np.argsort(self.owners)[-len(self.draws) * self.count :].reshape(len(self.draws), self.count)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Over each regime's states, from [visited state, ...]."""
        return self._weighted(values, np.ones(len(values)))

    def average(self, values: np.ndarray) -> np.ndarray:
        """Likewise, with the states weighted by their steps."""
        return self._weighted(values, self.shares)

    def _weighted(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sums = sums_by(self.owners, weights, values, len(self.draws) * self.count)
        return sums.reshape(len(self.draws), self.count, *values.shape[1:])

    def occupancy(self, observed: np.ndarray) -> np.ndarray:
        """As a share of the observed steps, from each visited state's."""
        steps = self.total(observed)
        return steps / steps.sum() * len(steps)

    def parameters(self, states: Arrays) -> Arrays:
        """A regime's are its states' average. Its spread includes that between them."""
        found = {name: self.average(values) for name, values in states.items()}
        for centre, spread in (("mean", "sd"), ("level", "spread")):
            for column in self.angles if centre in states else ():  # so that an interval may pass through ±π
                own = states[centre][:, column]
                angles = np.arctan2(self.average(np.sin(own)), self.average(np.cos(own)))
                found[centre][..., column] = wrapped(angles, circular_mean(angles))
            if centre in states and spread in states:
                gaps = states[centre] - found[centre].reshape(-1, states[centre].shape[1])[self.owners]
                gaps[np.isnan(gaps) | (self.owners < 0)[:, None]] = 0
                for column in self.angles:
                    gaps[:, column] = wrapped(gaps[:, column])
                found[spread] = np.sqrt(self.average(states[spread] ** 2 + gaps**2))
                if centre == "mean" and "covariance" in states:
                    found["covariance"] += self.average(gaps[:, None] * gaps[..., None])
        return found

    def transitions(self) -> np.ndarray | None:
        """Given that the path stays among the visited states."""
        if self.visited.transitions is None:
            return None
        found = np.zeros((len(self.draws) * self.count, self.count))
        _add_transitions(self.visited.k, self.visited.transitions, self.owners, self.shares, found)
        found[~found.any(axis=1)] = 1  # a state that only ends a sequence may lead nowhere that was visited
        return (found / found.sum(axis=1, keepdims=True)).reshape(-1, self.count, self.count)


@compiled
def _add_transitions(
    k: np.ndarray, transitions: np.ndarray, owners: np.ndarray, shares: np.ndarray, between: np.ndarray
) -> None:
    first = cell = 0
    for size in k:
        for source in range(first, first + size):
            for target in range(first, first + size):
                if owners[source] >= 0:
                    between[owners[source], owners[target] % between.shape[1]] += shares[source] * transitions[cell]
                cell += 1
        first += size


def match(
    parameters: Parameters,
    regimes: Regimes,
    emission: Emission,
    resolved: Arrays,
    count: int,
    gaps: int,
    observed: Callable[[], np.ndarray],
) -> Matched:
    """Some draw must have `count` regimes.

    The series has so many steps with no value. `observed` finds each visited state's other steps, which takes time.
    """
    unordered = _unordered(parameters, regimes, count, emission.angles)
    visited = unordered.visited
    states = np.flatnonzero(unordered.owners >= 0)
    own = emission.signature(
        {name: values[states] for name, values in visited.emission.items()}, resolved, visited.occupancy[states]
    )
    signatures = np.zeros((len(visited.start), own.shape[1]))
    signatures[states] = own
    signatures = unordered.average(signatures)
    coordinates = [signatures, PROBE_WEIGHT / 100 * unordered.total(regimes.probes[regimes.labels >= 0])]
    if (numbers := visited.emission.get("number")) is not None:
        coordinates.append(NAME_WEIGHT * unordered.total(numbers[:, None] == np.unique(numbers[numbers >= 0])))
    pivot = int(visited.log_likelihood[unordered.draws].argmax())
    orders, clean, centres = _cluster(np.concatenate(coordinates, axis=2), pivot, own.shape[1])

    def usual(steps: np.ndarray) -> np.ndarray:
        return np.take_along_axis(unordered.total(steps), orders, axis=1).mean(axis=0)

    steps = usual(visited.occupancy)
    total = steps.sum() - gaps
    if gaps and (_is_rare(steps - gaps, total) != _is_rare(steps, total)).any():
        steps = usual(observed())
    rare = _is_rare(steps, total)
    ranks = np.lexsort((emission.rank(centres[:, : own.shape[1]], steps / steps.sum()), rare))
    return replace(unordered._in_order(orders[:, ranks]), clean_share=float(clean.mean()), rare=rare[ranks])


def _unordered(parameters: Parameters, regimes: Regimes, count: int, angles: list[int]) -> Matched:
    """With each draw's regimes under the numbers that merging gave them."""
    visited = parameters.visited()
    chosen = regimes.counts(parameters.k) == count
    labels = np.where(np.repeat(chosen, parameters.k), regimes.labels, np.int64(-2))
    own = labels[regimes.labels >= 0]
    owners = np.where(own >= 0, np.repeat((np.cumsum(chosen) - 1) * count, visited.k) + own, -1)
    shares = visited.occupancy / np.bincount(owners + 1, visited.occupancy)[owners + 1]
    rare = np.zeros(count, bool)
    return Matched(np.flatnonzero(chosen), visited, labels, owners, shares, np.nan, rare, angles, list(range(count)))


def _is_rare(steps: np.ndarray, total: float) -> np.ndarray:
    """From each regime's observed steps, and the series'."""
    even = total / len(steps)
    return (steps < min(RARE_SHARE * even, MANY_STEPS)) | (steps < min(0.5 * even, FEW_STEPS))


def _cluster(points: np.ndarray, pivot: int, scaled: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's regime in each draw, whether each draw matches cleanly, and the clusters' centres.

    `points` is [draw, regime, coordinate]. The first `scaled` coordinates have each cluster's own variance.
    """
    centres = points[pivot]
    variances = np.ones_like(centres)
    orders = np.zeros(0, int)
    for _ in range(ROUNDS):
        previous = orders
        costs, orders, clean = _nearest_clusters(points, centres, 1 / variances, np.log(variances).sum(axis=1))
        if not clean.all():
            from scipy.optimize import linear_sum_assignment  # it is slow to import

            orders[~clean] = [linear_sum_assignment(own.T)[1] for own in costs[~clean]]
        if np.array_equal(orders, previous):
            break
        centres, variances = _moments(points, orders, scaled)
    return orders, clean, centres


def _find_nearest_clusters(
    points: np.ndarray, centres: np.ndarray, precisions: np.ndarray, constants: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The costs as [draw, regime, cluster], each cluster's nearest regime, and whether that pairs them all."""
    draws, count, width = points.shape
    costs = np.empty((draws, count, count))
    orders = np.full((draws, count), -1)
    clean = np.ones(draws, np.bool_)
    for draw in range(draws):
        for regime in range(count):
            nearest = 0
            for cluster in range(count):
                cost = constants[cluster]
                for index in range(width):
                    cost += (points[draw, regime, index] - centres[cluster, index]) ** 2 * precisions[cluster, index]
                costs[draw, regime, cluster] = cost
                if cost < costs[draw, regime, nearest]:
                    nearest = cluster
            clean[draw] &= orders[draw, nearest] < 0
            orders[draw, nearest] = regime
    return costs, orders, clean


_nearest_clusters = compiled(_find_nearest_clusters, fastmath={"reassoc", "contract"})  # lets the sum be vectorised


@compiled
def _moments(points: np.ndarray, orders: np.ndarray, scaled: int) -> tuple[np.ndarray, np.ndarray]:
    draws, count, width = points.shape
    centres = np.zeros((count, width))
    variances = np.full((count, width), PROBE_WEIGHT**2 / 4)
    for cluster in range(count):
        for draw in range(draws):
            point = points[draw, orders[draw, cluster]]
            for index in range(width):
                centres[cluster, index] += point[index] * (1 / draws)
        for index in range(scaled):
            squares = 0.0
            for draw in range(draws):
                squares += (points[draw, orders[draw, cluster], index] - centres[cluster, index]) ** 2
            variances[cluster, index] = squares / draws + LEAST_VARIANCE
    return centres, variances
