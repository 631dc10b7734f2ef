"""What the answers ask of the forward-backward algorithm, and what they get back."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.data.dataset import ends_of
from gpuhmm.ragged import parts_of

NO_STEPS = np.zeros(0, np.int64)


class Members(NamedTuple):
    """The effects of a series' members, in the two forms that the operations take."""

    numbers: np.ndarray  # [sequence]: its member
    effects: np.ndarray  # [draw, member, effect]
    loadings: np.ndarray  # [effect, feature]
    coefficients: Callable[[int], np.ndarray]  # a member's own, for features that have no effects in them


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
    members: Members | None = None

    def under(self, draws: np.ndarray) -> "Given":
        """With only these draws."""
        cells = self.k if len(self.rows) == len(self.coefficients) else self.k * (1 + self.k)
        coefficients = parts_of(self.coefficients, self.k, draws)
        found = self._replace(k=self.k[draws], coefficients=coefficients, rows=parts_of(self.rows, cells, draws))
        if not (members := self.members):
            return found

        def own(member: int) -> np.ndarray:
            return parts_of(members.coefficients(member), self.k, draws)

        return found._replace(members=members._replace(effects=members.effects[draws], coefficients=own))

    def by_member(self) -> Iterator[tuple[slice, "Given"]]:
        """Each run of one member's sequences, with its steps, as a series in which nothing varies."""
        if not (members := self.members):
            yield slice(0, len(self.features)), self
            return
        ends = ends_of(self.lengths)
        for first, stop in pairwise(np.flatnonzero(np.diff(members.numbers, prepend=-1, append=-1))):
            steps = slice(ends[first], ends[stop])
            own = self._replace(
                features=self.features[steps], offsets=self.offsets[steps], lengths=self.lengths[first:stop]
            )
            yield steps, own._replace(coefficients=members.coefficients(members.numbers[first]), members=None)

    def rows_by_draw(self) -> list[np.ndarray]:
        """The features with each draw's effects in them."""
        assert self.members
        added = (self.members.effects @ self.members.loadings)[:, self.members.numbers]
        return [self.features + own.repeat(self.lengths, axis=0) for own in added]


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
