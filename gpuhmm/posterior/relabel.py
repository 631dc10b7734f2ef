"""Give regimes the same label in every draw that has one number of them.

The draws' regimes are clustered by their emissions and by when they occur, with one from each draw in each cluster. A
draw matches cleanly if no two of its regimes are nearest to the same cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.families.emission import Emission
from gpuhmm.families.supports import circular_mean, wrapped
from gpuhmm.posterior.clustering import PROBE_WEIGHT, cluster
from gpuhmm.ragged import sums_by
from gpuhmm.results.convergence import Regimes
from gpuhmm.results.parameters import Parameters
from gpuhmm.variables import Arrays

NAME_WEIGHT = 1e6  # so that a name or number that the user gave outweighs all else
LEAST_CLEAN = 0.9  # of the draws; with fewer, the states' labels mean little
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
        """The commonest number of visited states among the chosen draws."""
        lasts = self.visited.model_states[np.cumsum(self.visited.k) - 1]
        return int(np.bincount(lasts[self.draws] + 1).argmax())

    def renamed(self, order: np.ndarray, names: list[Any]) -> "Matched":
        """With the regimes in this order, under these names."""
        labels = self.labels.copy()
        owners = self.owners.copy()
        _put_in_order(np.tile(order, (len(self.draws), 1)), labels, owners)
        return replace(self, labels=labels, owners=owners, rare=self.rare[order], names=names)

    def states(self) -> np.ndarray:
        """[draw, regime]: each one's state among the visited ones, where it has just one."""
        return np.argsort(self.owners)[-len(self.draws) * self.count :].reshape(len(self.draws), self.count)

    def total(self, values: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
        """Sum values of [visited state, ...] over each regime's states."""
        sums = sums_by(self.owners, np.full(len(values), weights, float), values, len(self.draws) * self.count)
        return sums.reshape(len(self.draws), self.count, *values.shape[1:])

    def average(self, values: np.ndarray) -> np.ndarray:
        """Average them instead, with the states weighted by their steps."""
        return self.total(values, self.shares)

    def occupancy(self, observed: np.ndarray) -> np.ndarray:
        """Each regime's share of the observed steps, from each visited state's count of them."""
        steps = self.total(observed)
        return steps / steps.sum() * len(steps)

    def parameters(self, states: Arrays) -> Arrays:
        """A regime's parameters are the average of its states'. Its spread includes the spread between their means."""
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
        """The transition probabilities between regimes, given that the path stays among the visited states."""
        if self.visited.transitions is None:
            return None
        found = self.between(self.visited.transitions, self.shares)
        found[~found.any(axis=2)] = 1  # a state that only ends a sequence may lead nowhere that was visited
        return found / found.sum(axis=2, keepdims=True)

    def between(self, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[draw, regime, next regime]: the sums of each draw's matrix over its states, with a weight for each row."""
        found = np.zeros((len(self.draws) * self.count, self.count))
        _add_transitions(self.visited.k, cells, self.owners, weights, found)
        return found.reshape(-1, self.count, self.count)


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
    by_number: bool,
) -> Matched:
    """Match the labels of the draws that have `count` regimes, of which there must be one at least.

    `gaps` counts the steps with no value. `observed` counts each visited state's other steps, which takes time.
    If `by_number`, states that have the same number or name in two draws are the same regime.
    """
    visited = parameters.visited()
    draws, labels, owners, shares = _assign(parameters.k, regimes.labels, visited.occupancy.astype(float), count)
    states = np.flatnonzero(owners >= 0)
    of_states = {name: values.take(states, axis=0) for name, values in visited.emission.items()}
    signatures = np.ascontiguousarray(emission.signature(of_states, resolved, visited.occupancy[states]), float)
    points = _points(owners[states], shares[states], signatures, labels, regimes.probes, len(draws), count)
    if by_number and (numbers := visited.states.get("number")) is not None:
        named = numbers[:, None] == np.unique(numbers[numbers >= 0])
        marks = NAME_WEIGHT * (sums_by(owners, np.ones(len(owners)), named, len(draws) * count) > 0)
        points = np.concatenate([points, marks.reshape(len(draws), count, named.shape[1])], axis=2)
    orders, clean, centres = cluster(points, int(visited.log_likelihood[draws].argmax()), signatures.shape[1])
    _put_in_order(orders, labels, owners)

    def usual(steps: np.ndarray) -> np.ndarray:
        return np.bincount(owners[states] % count, steps[states]) / len(draws)

    steps = usual(visited.occupancy)
    total = steps.sum() - gaps
    if gaps and (_is_rare(steps - gaps, total) != _is_rare(steps, total)).any():
        steps = usual(observed())
    rare = _is_rare(steps, total)
    ranks = np.lexsort((emission.rank(centres[:, : signatures.shape[1]], steps / steps.sum()), rare))
    _put_in_order(ranks[None].repeat(len(draws), axis=0), labels, owners)
    clean_share = np.count_nonzero(clean) / len(draws)
    names = list(range(count))
    return Matched(draws, visited, labels, owners, shares, clean_share, rare[ranks], emission.angles, names)


@compiled
def _assign(
    k: np.ndarray, regimes: np.ndarray, occupancy: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The draws, labels, owners and shares of `Matched`, under the numbers that merging gave each draw's regimes."""
    draws = np.empty(len(k), np.int64)
    labels = np.full(len(regimes), -2)
    owners = np.full(len(occupancy), -1)
    steps = np.zeros(len(k) * count)
    first = place = chosen = 0
    for draw, size in enumerate(k):
        highest = 0
        for state in range(first, first + size):
            highest = max(highest, regimes[state])
        for state in range(first, first + size):
            if highest == count - 1:
                labels[state] = regimes[state]
            if labels[state] >= 0:
                owners[place] = chosen * count + regimes[state]
                steps[owners[place]] += occupancy[place]
            place += regimes[state] >= 0
        draws[chosen] = draw
        chosen += highest == count - 1
        first += size
    shares = np.zeros(len(owners))
    for place, owner in enumerate(owners):
        if owner >= 0:
            shares[place] = occupancy[place] / steps[owner]
    return draws[:chosen], labels, owners, shares


@compiled
def _points(
    owners: np.ndarray,
    shares: np.ndarray,
    signatures: np.ndarray,
    labels: np.ndarray,
    probes: np.ndarray,
    draws: int,
    count: int,
) -> np.ndarray:
    """[draw, regime, coordinate]: its states' average signature, and then its probabilities at the probes.

    The first three arrays are of the states that have a label, and the next two of all states.
    """
    width = signatures.shape[1]
    points = np.zeros((draws, count, width + probes.shape[1]))
    place = 0
    for state, label in enumerate(labels):
        if label >= 0:
            point = points[owners[place] // count, label]
            for index in range(width):
                point[index] += shares[place] * signatures[place, index]
            chances = point[width:]
            for index in range(len(chances)):
                chances[index] += PROBE_WEIGHT / 100 * probes[state, index]
            place += 1
    return points


@compiled
def _put_in_order(orders: np.ndarray, labels: np.ndarray, owners: np.ndarray) -> None:
    """Number each draw's regimes by their places in its row of `orders`."""
    count = orders.shape[1]
    new_labels = np.empty(orders.size, np.int64)
    for draw in range(len(orders)):
        for label in range(count):
            new_labels[draw * count + orders[draw, label]] = label
    place = 0
    for state, label in enumerate(labels):
        if label >= 0:
            while owners[place] < 0:
                place += 1
            labels[state] = new_labels[owners[place]]
            owners[place] += labels[state] - label
            place += 1


def _is_rare(steps: np.ndarray, total: float) -> np.ndarray:
    """From each regime's observed steps, and the series'."""
    even = total / len(steps)
    return (steps < min(RARE_SHARE * even, MANY_STEPS)) | (steps < min(0.5 * even, FEW_STEPS))
