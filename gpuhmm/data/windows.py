"""The map between a series' steps and its windows, which are what a chain runs over. Most windows are one step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuhmm.data.dataset import ranges, starts_of


@dataclass(frozen=True)
class Windows:
    """Each sequence is cut from its start, so its last window may be partial."""

    width: int
    steps: np.ndarray  # of each sequence

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each sequence's number of windows."""
        return -(-self.steps // self.width)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each window's number of steps."""
        if self.width == 1:
            return np.ones(self.steps.sum(), np.int64)
        left = np.repeat(self.steps, self.lengths) - self.width * ranges(0 * self.lengths, self.lengths)
        return np.minimum(left, self.width)

    @property
    def firsts(self) -> np.ndarray:
        """Each window's first step."""
        return starts_of(self.sizes)

    @property
    def lasts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - 1

    @property
    def completing(self) -> np.ndarray:
        """[step]: whether it is the last of a whole window."""
        return ranges(0 * self.steps, self.steps) % self.width == self.width - 1

    def to_steps(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        """Give each step its window's value."""
        return values if self.width == 1 else np.repeat(values, self.sizes, axis)

    def when_complete(self, values: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
        """Give a window's value only to the step that completes it."""
        if self.width == 1:
            return values
        return np.where(self.completing, self.to_steps(values).T, np.transpose(otherwise)).T
