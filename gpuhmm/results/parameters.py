"""One series' draws of the parameters."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.families.emission import Arrays
from gpuhmm.ragged import parts_of


@dataclass(frozen=True)
class Parameters:
    """One series' draws, end to end."""

    k: np.ndarray  # [draw]
    log_likelihood: np.ndarray  # [draw]
    occupancy: np.ndarray  # [state]
    start: np.ndarray  # [state]
    transitions: np.ndarray | None  # each draw's matrix, by rows; a mixture has none
    emission: Arrays  # [state, ...]
    concentrations: Arrays = field(default_factory=dict)  # [draw]

    @cached_property
    def k_plus(self) -> np.ndarray:
        return np.add.reduceat(self.occupancy > 0, starts_of(self.k), dtype=np.int64)

    def visited(self) -> "Parameters":
        """With only the states that each draw's path visited. The rows are left to sum to less than 1."""
        kept, transitions = self.occupancy > 0, self.transitions
        if kept.all():
            return self
        if transitions is not None:
            widths = np.repeat(self.k, self.k)
            transitions = transitions[
                np.repeat(kept, widths) & kept[ranges(np.repeat(starts_of(self.k), self.k), widths)]
            ]
        emission = {name: values[kept] for name, values in self.emission.items()}
        return Parameters(
            self.k_plus,
            self.log_likelihood,
            self.occupancy[kept],
            self.start[kept],
            transitions,
            emission,
            self.concentrations,
        )

    def select(self, draws: np.ndarray) -> "Parameters":
        states = ranges(starts_of(self.k)[draws], self.k[draws])
        return Parameters(
            self.k[draws],
            self.log_likelihood[draws],
            self.occupancy[states],
            self.start[states],
            None if self.transitions is None else parts_of(self.transitions, self.k**2, draws),
            {name: values[states] for name, values in self.emission.items()},
            {name: values[draws] for name, values in self.concentrations.items()},
        )

    def spread(self, count: int) -> np.ndarray:
        """The places of so many of the draws at most, evenly spaced."""
        return np.unique(((np.arange(count) + 0.5) * len(self.k) / max(count, 1)).astype(int))

    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each move's state before and after, numbered through all the draws, and its probability.

        A mixture's are its weights.
        """
        widths = np.repeat(self.k, self.k)
        targets = ranges(np.repeat(starts_of(self.k), self.k), widths)
        chances = self.start[targets] if self.transitions is None else self.transitions
        return np.repeat(np.arange(len(widths)), widths), targets, chances.astype(float)

    def rows(self) -> np.ndarray:
        """Each draw's start row, and then its transition rows."""
        if self.transitions is None:
            return self.start
        lengths, order = np.append(self.k, self.k**2), np.arange(2 * len(self.k)).reshape(2, -1).T.ravel()
        return parts_of(np.append(self.start, self.transitions), lengths, order)
