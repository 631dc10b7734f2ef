"""What a kind of transition model offers. Each method's default adds nothing, so a kind defines only what it needs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.assembly import Part
from gpuhmm.backends.ops import Op
from gpuhmm.data.dataset import Dataset
from gpuhmm.variables import Arrays, Variables

Cells = tuple[np.ndarray, np.ndarray, np.ndarray]  # each transition's state before and after, and its probability
Keys = Mapping[str, Any]  # a model's keys as the user gave them, with None for those left out


class Kind:
    """One aspect of how states follow one another. It checks its own keys when it is made."""

    columns: tuple[str, ...] = ()  # of the data, that it reads
    keeps_states = False  # whether a state that a path doesn't visit keeps its place, and belongs in the answers
    keeps_rows = False  # whether the transition matrix must be sampled, because it can't be integrated out
    phase_count = 0  # the most states in its larger chain, if paths go through one

    def settings(self) -> dict[str, Any]:
        """Fields of the operations' arguments."""
        return {}

    def tables(self) -> Arrays:
        """Arrays for the operations."""
        return {}

    def operations(self) -> tuple[Op, ...]:
        """What a sweep runs before it updates the transition matrix."""
        return ()

    def encoding(self, dataset: Dataset) -> "Encoding | None":
        """How it applies to these columns, if it adds anything to each step or each state."""
        return None

    def phases(self, states: Arrays, cells: Cells) -> "LargerChain | None":
        """Its larger chain under stored draws, if it has one."""
        return None


class Encoding(ABC):
    """A kind's part of the compiled code. Its features, priors and parameters come after the family's."""

    variables: tuple[str, ...]  # its names in the results

    @abstractmethod
    def part(self, dataset: Dataset) -> Part:
        """Refuses data that contradicts the model."""

    def resolve(self, series: Dataset) -> Variables:
        """What it takes from a series before sampling, such as the units of its covariates."""
        return {}

    def prior(self) -> np.ndarray:
        return np.zeros(0)

    def features(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        """[step, feature]."""
        return np.zeros((len(series.values), 0))

    @abstractmethod
    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        """Its variables in the data's units, from its columns of the sampler's [state, parameter]."""

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        """[state, coefficient], from those variables."""
        return np.zeros((len(states[self.variables[0]]), 0))


class LargerChain(NamedTuple):
    """The larger chain of some draws. States and phases are numbered through all the draws."""

    counts: np.ndarray  # [state]: its phases
    start_shares: np.ndarray  # [phase]: of its state's chance at a sequence's first step
    sources: np.ndarray  # [edge]
    targets: np.ndarray  # [edge]
    chances: np.ndarray  # [edge]
    earlier: np.ndarray | None = None  # [phase, lag]: the states at the last steps, where the density reads them
