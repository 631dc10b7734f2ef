"""Give regimes the same label in every draw that has one number of them.

The draws' regimes are clustered by their emissions and by when they occur, with one from each draw in each cluster. A
draw matches cleanly if no two of its regimes are nearest to the same cluster.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.families.emission import Arrays, Emission
from gpuhmm.families.supports import circular_mean, wrapped
from gpuhmm.results.convergence import Regimes
from gpuhmm.results.parameters import Parameters

PROBE_WEIGHT = 0.5  # of a probe's probability, beside an observation's standard deviation
NAME_WEIGHT = 1e6  # so that a name or number that the user gave outweighs all else
ROUNDS = 6
LEAST_VARIANCE = 1e-3  # of a cluster, where 1 is an observation's; keeps a chance agreement from deciding a match
RARE_SHARE = 0.05  # of an even share of the time
FEW_STEPS, MANY_STEPS = (
    5,
    50,
)  # a state with few is rare too, unless they are much of the series; one with many never is


@dataclass(frozen=True)
class Matched:
    """Arrays are [draw, regime, ...], over the chosen draws and in the order of the labels."""

    draws: np.ndarray  # their places among all the draws
    visited: Parameters
    labels: np.ndarray  # for all the draws' states: the label, −1 if unvisited, or −2 in a draw that wasn't chosen
    weights: sparse.csr_array  # [draw × regime, visited state]: the state's share of the regime
    clean_share: float
    rare: np.ndarray  # [regime]
    occupancy: np.ndarray  # as a share of the observed steps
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
        labels = np.append(np.argsort(order), [-2, -1])[self.labels]
        weights = self.weights[(np.arange(len(self.draws))[:, None] * self.count + order).ravel()]
        return replace(
            self, labels=labels, weights=weights, rare=self.rare[order], occupancy=self.occupancy[:, order], names=names
        )

    def states(self) -> np.ndarray:
        """[draw, regime]: each one's state among the visited ones, where it has just one."""
        return self.weights.indices.reshape(len(self.draws), self.count)

    def average(self, values: np.ndarray) -> np.ndarray:
        """Over each regime's states, from [visited state, ...]."""
        return (self.weights @ values.reshape(len(values), -1)).reshape(len(self.draws), self.count, *values.shape[1:])

    def parameters(self, states: Arrays) -> Arrays:
        """A regime's are its states' average. Its spread includes that between them."""
        found = {name: self.average(values) for name, values in states.items()}
        for centre, spread in (("mean", "sd"), ("level", "spread")):
            for column in self.angles if centre in states else ():  # so that an interval may pass through ±π
                angles = np.angle(self.average(np.exp(1j * states[centre][:, column])))
                found[centre][..., column] = wrapped(angles, circular_mean(angles))
            if centre in states and spread in states:
                owners = (self.weights.T != 0) @ found[centre].reshape(-1, states[centre].shape[1])
                gaps = np.nan_to_num(states[centre] - owners)
                gaps[:, self.angles] = wrapped(gaps[:, self.angles])
                found[spread] = np.sqrt(self.average(states[spread] ** 2 + gaps**2))
                if centre == "mean" and "covariance" in states:
                    found["covariance"] += self.average(gaps[:, None] * gaps[..., None])
        return found

    def transitions(self) -> np.ndarray | None:
        """Given that the path stays among the visited states."""
        if self.visited.transitions is None:
            return None
        sources, targets, chances = self.visited.cells()
        moves = sparse.csr_array((chances, (sources, targets)), (len(self.visited.start),) * 2)
        between = (self.weights @ moves @ (self.weights.T != 0)).tocoo()
        found = np.zeros((self.weights.shape[0], self.count))
        found[between.row, between.col % self.count] = between.data
        with np.errstate(invalid="ignore"):  # a state that only ends a sequence may lead nowhere that was visited
            return np.nan_to_num(found / found.sum(axis=1, keepdims=True), nan=1 / self.count).reshape(
                -1, self.count, self.count
            )


def match(
    parameters: Parameters, regimes: Regimes, observed: np.ndarray, emission: Emission, resolved: Arrays, count: int
) -> Matched:
    """Some draw must have `count` regimes. `observed` has each visited state's steps that have a value."""
    visited, used, draws = (
        parameters.visited(),
        regimes.labels >= 0,
        np.flatnonzero(regimes.counts(parameters.k) == count),
    )
    states, each = ranges(starts_of(visited.k)[draws], visited.k[draws]), np.arange(len(draws))[:, None]
    owners = np.repeat(each * count, visited.k[draws]) + regimes.labels[used][states]
    shares = visited.occupancy[states] / np.bincount(owners, visited.occupancy[states])[owners]
    weights = sparse.csr_array((shares, (owners, states)), (len(draws) * count, len(visited.start)))
    own = emission.signature(
        {name: values[states] for name, values in visited.emission.items()}, resolved, visited.occupancy[states]
    )
    signatures, members = (weights[:, states] @ own).reshape(len(draws), count, -1), weights != 0
    probes = (members @ (PROBE_WEIGHT / 100 * regimes.probes[used])).reshape(len(draws), count, regimes.probes.shape[1])
    numbers = visited.emission.get("number", np.zeros(len(visited.start)) - 1)
    names = (members @ (NAME_WEIGHT * (numbers[:, None] == np.unique(numbers[numbers >= 0])))).reshape(
        len(draws), count, -1 if numbers.max() >= 0 else 0
    )
    order, clean = _cluster(
        np.dstack([signatures, probes, names]), int(visited.log_likelihood[draws].argmax()), signatures.shape[2]
    )
    steps = (members @ observed).reshape(len(draws), count)
    usual = steps[each, order].mean(axis=0)
    shares = usual / usual.sum()
    rare = ((shares < RARE_SHARE / count) & (usual < MANY_STEPS)) | ((usual < FEW_STEPS) & (shares < 0.5 / count))
    ranks = np.lexsort((emission.rank(signatures[each, order].mean(axis=0), shares), rare))
    order, labels = (
        order[:, ranks],
        np.where(np.repeat(np.isin(np.arange(len(visited.k)), draws), parameters.k), -1, -2),
    )
    labels[np.flatnonzero(used)[states]] = np.argsort(order, axis=1).ravel()[owners]
    weights = weights[(each * count + order).ravel()]
    return Matched(
        draws,
        visited,
        labels,
        weights,
        float(clean.mean()),
        rare[ranks],
        steps[each, order] / usual.sum(),
        emission.angles,
        list(range(count)),
    )


def _cluster(signatures: np.ndarray, pivot: int, scaled: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's state in each draw, and whether each draw matches cleanly.

    The first `scaled` coordinates have each cluster's own variance.
    """
    each, states = np.arange(len(signatures))[:, None], np.arange(signatures.shape[1])
    centres, variances, order = signatures[pivot], np.ones_like(signatures[pivot]), np.zeros(0, int)
    for _ in range(ROUNDS):
        costs = np.stack(
            [(signatures - centre) ** 2 @ (1 / variance) for centre, variance in zip(centres, variances, strict=True)],
            2,
        )
        costs += np.log(variances).sum(axis=1)
        nearest = costs.argmin(axis=2)
        previous, order = order, np.argsort(nearest, axis=1)
        clean = (nearest[each, order] == states).all(axis=1)
        for draw in np.flatnonzero(~clean):
            order[draw] = linear_sum_assignment(costs[draw].T)[1]
        if np.array_equal(order, previous):
            break
        centres, variances = signatures[each, order].mean(axis=0), signatures[each, order].var(axis=0) + LEAST_VARIANCE
        variances[:, scaled:] = PROBE_WEIGHT**2 / 4
    return order, clean
