"""One series' draws of the parameters."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.data.members import member_numbers
from gpuhmm.ragged import parts_of
from gpuhmm.transitions import PHASE_STATE, VARIABLES
from gpuhmm.variables import Arrays


@dataclass(frozen=True)
class Parameters:
    """One series' draws, end to end."""

    k: np.ndarray  # [draw]
    log_likelihood: np.ndarray  # [draw]
    occupancy: np.ndarray  # [state]
    start: np.ndarray  # [state]
    transitions: np.ndarray | None  # each draw's matrix, by rows; a mixture has none
    states: Arrays  # [state, ...]: the family's parameters and the transitions'
    concentrations: Arrays = field(default_factory=dict)  # [draw]
    # The members' own by name, as [draw, member, column], and their standard deviations, as [draw, column].
    effects: Arrays = field(default_factory=dict)

    def effects_of(self, data: Dataset) -> Arrays:
        """Those of this data's members, as [draw, sequence, column]."""
        return {name: own[:, member_numbers(data)] for name, own in self.effects.items() if own.ndim == 3}

    @property
    def emission(self) -> Arrays:
        """The family's parameters."""
        return {name: values for name, values in self.states.items() if name not in VARIABLES}

    @property
    def model_states(self) -> np.ndarray:
        """Each one's number within its draw; or where these are the phases of a larger chain, that of its state."""
        return self.states[PHASE_STATE] if PHASE_STATE in self.states else ranges(0 * self.k, self.k)

    @cached_property
    def k_plus(self) -> np.ndarray:
        return np.add.reduceat(self.occupancy > 0, starts_of(self.k), dtype=np.int64)

    def visited(self) -> "Parameters":
        """With only the states that each draw's path visited. The rows are left to sum to less than 1."""
        return self if self.occupancy.all() else self._visited

    @cached_property
    def _visited(self) -> "Parameters":
        kept = self.occupancy > 0
        transitions = None if self.transitions is None else self.transitions[_in_both(self.k, kept)]
        states = {name: values.compress(kept, axis=0) for name, values in self.states.items()}
        occupancy = self.occupancy[kept]
        start = self.start[kept]
        return replace(self, k=self.k_plus, occupancy=occupancy, start=start, transitions=transitions, states=states)

    def select(self, draws: np.ndarray) -> "Parameters":
        states = ranges(starts_of(self.k)[draws], self.k[draws])
        return Parameters(
            self.k[draws],
            self.log_likelihood[draws],
            self.occupancy[states],
            self.start[states],
            None if self.transitions is None else parts_of(self.transitions, self.k**2, draws),
            {name: values.take(states, axis=0) for name, values in self.states.items()},
            {name: values[draws] for name, values in self.concentrations.items()},
            {name: values[draws] for name, values in self.effects.items()},
        )

    def spread(self, count: int) -> np.ndarray:
        """The places of at most `count` evenly spaced draws."""
        return np.unique(((np.arange(count) + 0.5) * len(self.k) / max(count, 1)).astype(int))

    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each transition's state before and after, numbered through all the draws, and its probability.

        In a mixture, the probability is the weight of the state after.
        """
        widths = np.repeat(self.k, self.k)
        targets = ranges(np.repeat(starts_of(self.k), self.k), widths)
        chances = self.start[targets] if self.transitions is None else self.transitions
        return np.repeat(np.arange(len(widths)), widths), targets, chances.astype(float)

    def rows(self) -> np.ndarray:
        """Each draw's start row, and then its transition rows."""
        if self.transitions is None:
            return self.start
        return _interleaved(self.k, self.start, self.transitions)


@compiled
def _in_both(k: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """A mask of the transitions between states that are kept."""
    cells = np.empty((k * k).sum(), np.bool_)
    first = cell = 0
    for size in k:
        for source in range(first, first + size):
            for target in range(first, first + size):
                cells[cell] = kept[source] and kept[target]
                cell += 1
        first += size
    return cells


@compiled
def _interleaved(k: np.ndarray, start: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    rows = np.empty(len(start) + len(transitions), np.float32)
    state = cell = 0
    for size in k:
        for index in range(size):
            rows[state + cell + index] = start[state + index]
        state += size
        for index in range(size * size):
            rows[state + cell + index] = transitions[cell + index]
        cell += size * size
    return rows
