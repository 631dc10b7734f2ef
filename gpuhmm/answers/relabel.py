"""Give states the same label in every draw that has one number of them.

The draws' states are clustered by their emissions, with one state from each draw in each cluster. A draw matches
cleanly if no two of its states are nearest to the same cluster.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from gpuhmm.answers.stored import Parameters
from gpuhmm.data.dataset import starts_of
from gpuhmm.families.emission import Arrays, Emission
from gpuhmm.families.supports import circular_mean, wrapped

ROUNDS = 6
LEAST_VARIANCE = 1e-3  # of a cluster, where 1 is an observation's; keeps a chance agreement from deciding a match
RARE_SHARE = 0.05  # of an even share of the time
FEW_STEPS, MANY_STEPS = (
    5,
    50,
)  # a state with few is rare too, unless they are much of the series; one with many never is


@dataclass(frozen=True)
class Matched:
    """Arrays are [draw, state, ...], over the chosen draws and in the order of the labels."""

    draws: np.ndarray  # their places among all the draws
    order: np.ndarray  # each label's place among its draw's visited states
    clean_share: float
    rare: np.ndarray  # [state]
    occupancy: np.ndarray  # as a share of the observed steps
    transitions: np.ndarray | None  # given that the path stays among these states
    emission: Arrays

    @property
    def k_plus(self) -> int:
        return len(self.rare)

    def labels(self, parameters: Parameters) -> np.ndarray:
        """For all the draws' states, end to end: the label, −1 if unvisited, or −2 in a draw that wasn't chosen."""
        chosen = np.repeat(np.isin(np.arange(len(parameters.k)), self.draws), parameters.k)
        labels = np.where(chosen, -1, -2)
        labels[chosen & (parameters.occupancy > 0)] = np.argsort(self.order, axis=1).ravel()
        return labels


def match(parameters: Parameters, observed: np.ndarray, family: Emission, resolved: Arrays, k_plus: int) -> Matched:
    """Some draw must have visited `k_plus` states. `observed` has each visited state's steps that have a value."""
    visited, draws = parameters.visited(), np.flatnonzero(parameters.k_plus == k_plus)
    states = starts_of(visited.k)[draws, None] + np.arange(k_plus)
    emission = {name: values[states.ravel()] for name, values in visited.emission.items()}
    signatures = family.signature(emission, resolved, visited.occupancy[states.ravel()]).reshape(*states.shape, -1)
    order, clean = _cluster(signatures, int(visited.log_likelihood[draws].argmax()))
    each = np.arange(len(draws))[:, None]
    steps = observed[states[each, order]].mean(axis=0)
    shares = steps / steps.sum()
    rare = ((shares < RARE_SHARE / k_plus) & (steps < MANY_STEPS)) | ((steps < FEW_STEPS) & (shares < 0.5 / k_plus))
    ranks = np.lexsort((family.rank(signatures[each, order].mean(axis=0), shares), rare))
    order = order[:, ranks]
    states, transitions = states[each, order], None
    if visited.transitions is not None:
        cells = starts_of(visited.k**2)[draws, None, None] + k_plus * order[:, :, None] + order[:, None, :]
        transitions = visited.transitions[cells].astype(float)
        with np.errstate(invalid="ignore"):  # a state that only ends a sequence may lead nowhere that was visited
            transitions = np.nan_to_num(transitions / transitions.sum(axis=2, keepdims=True), nan=1 / k_plus)
    emission = {name: values[states] for name, values in visited.emission.items()}
    for column in family.angles if "mean" in emission else ():  # so that an interval may pass through ±π
        emission["mean"][..., column] = wrapped(angles := emission["mean"][..., column], circular_mean(angles))
    return Matched(
        draws, order, float(clean.mean()), rare[ranks], observed[states] / steps.sum(), transitions, emission
    )


def _cluster(signatures: np.ndarray, pivot: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's state in each draw, and whether each draw matches cleanly."""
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
    return order, clean
