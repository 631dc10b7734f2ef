"""What the answers ask of the forward-backward algorithm, and what they get back."""

from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.ragged import parts_of

NO_STEPS = np.zeros(0, np.int64)


class Given(NamedTuple):
    """One series' observations, and draws of its parameters end to end."""

    name: str
    family: Specialisation
    features: np.ndarray  # [step, feature]
    offsets: np.ndarray  # [step]: what the family's log density lacks
    lengths: np.ndarray  # of its sequences
    k: np.ndarray  # [draw]
    coefficients: np.ndarray  # [state, coefficient]
    rows: np.ndarray  # each draw's start row, then its transition rows unless it is a mixture's
    visits_all: bool  # whether a path must visit every one of its draw's states
    context: Any  # the caller's own

    def under(self, draws: np.ndarray) -> "Given":
        """With only these draws."""
        cells = self.k if len(self.rows) == len(self.coefficients) else self.k * (1 + self.k)
        coefficients = parts_of(self.coefficients, self.k, draws)
        return self._replace(k=self.k[draws], coefficients=coefficients, rows=parts_of(self.rows, cells, draws))


class Drawn(NamedTuple):
    draws: np.ndarray  # [path]: which each is under
    paths: np.ndarray  # [path, step]


class Query(NamedTuple):
    """The arrays have a row for each state of each draw."""

    given: Given
    regimes: np.ndarray  # a transition is a change if the two states' numbers differ
    labels: np.ndarray  # from 0, or −1 for none
    label_count: int
    terms: np.ndarray  # [state, term]: numbers to be weighted by the states' probabilities
    kept: np.ndarray = NO_STEPS  # the steps at which each draw's own figures are wanted, in order
    keeps_states: bool = True  # or else only the draws' predictive densities

    @staticmethod
    def at(given: Given, steps: np.ndarray = NO_STEPS) -> "Query":
        """For each draw's own figures alone."""
        zeros = np.zeros(len(given.coefficients), np.int64)
        return Query(given, zeros, zeros - 1, 0, np.zeros((len(zeros), 0), np.float32), steps)

    @property
    def sum_count(self) -> int:
        """A query that has no labels and no terms gets no sums at all."""
        count = self.label_count + self.terms.shape[1]
        return count and 1 + count


class Found(NamedTuple):
    sums: np.ndarray  # [step, the chance of a change, then of each label, then each term's mean], over the draws
    probabilities: np.ndarray  # [kept step, state]
    # Smoothing leaves out the next two, and both lack the family's offset.
    log_densities: np.ndarray  # [kept step, draw], given the steps before
    log_likelihoods: np.ndarray  # [draw]
    # Only smoothing gives this.
    chance_unvisited: np.ndarray  # [state]: an upper bound on the probability that a path never enters it

    @staticmethod
    def blank(query: Query) -> "Found":
        states = len(query.regimes)
        draws = len(query.given.k)
        return Found(
            np.zeros((len(query.given.features), query.sum_count)),
            np.zeros((len(query.kept), states * query.keeps_states), np.float32),
            np.zeros((len(query.kept), draws), np.float32),
            np.zeros(draws),
            np.ones(states),
        )
