"""What the engine asks of a model."""

import dataclasses
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.layout import MAX_STATES, START_GROUPS
from gpuhmm.backends.ops import Op
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading
from gpuhmm.errors import InputError
from gpuhmm.families import Family
from gpuhmm.models.encoder import Encoder
from gpuhmm.selection.auto import Auto, emission_for
from gpuhmm.selection.choice import NOT_CHOSEN, Choice
from gpuhmm.transitions import Transitions
from gpuhmm.transitions.rows import Concentration
from gpuhmm.variables import Arrays

STARTING_STATES = (3, 6, 1, 4, 7, 2, 5, 8)  # chains start apart, so that their disagreement can show trouble


class Merging(NamedTuple):
    """What the user says of regimes: how many there are, and how long a visit lasts at least."""

    regimes: int | None = None
    least_visit: float | None = None  # in steps, or if under 1 as a share of the series

    def checked(self) -> "Merging":
        if self.regimes is not None:
            fields.whole("regime_count", self.regimes, 1, MAX_STATES)
        if self.least_visit is not None:
            fields.positive("least_visit", self.least_visit)
        return self

    def least_steps(self, steps: int) -> float:
        return (self.least_visit or 0) * (steps if (self.least_visit or 0) < 1 else 1)


@dataclass(frozen=True)
class Model(ABC):
    """A prior on the number of states, a transition model and a family. A subclass's fields are the config's keys."""

    kind: ClassVar[str]
    sliced: ClassVar[bool] = False  # whether paths are drawn by beam sampling
    ordered: ClassVar[bool] = True  # whether a step's state depends on the one before

    emission: Family = Auto()

    def __post_init__(self) -> None:
        if not isinstance(self.emission, Family):
            raise InputError(
                f"a model's first argument is its emission family, such as Gaussian(), not {self.emission!r}"
            )
        self.splits_and_merges()
        self.merging()
        _ = self.transitions

    @cached_property
    def transitions(self) -> Transitions:
        keys = {key.name: getattr(self, key.name) for key in dataclasses.fields(self)}
        return Transitions.of(keys, self.most_states, self.emission.earlier_states)

    @property
    def concentrations(self) -> dict[str, Concentration]:
        return self.transitions.rows.concentrations

    @property
    def most_states(self) -> int:
        return MAX_STATES

    def reading(self, reading: Reading) -> Reading:
        """With the columns that the model needs."""
        return self.transitions.reading(self.emission.reading(reading))

    def for_data(self, dataset: Dataset) -> Self:
        """With any key set that these values call for."""
        return dataclasses.replace(self, emission=self.emission.for_data(dataset))

    def is_given(self, dataset: Dataset) -> bool:
        """Whether it has no parameter to sample."""
        return bool(self.transitions.given.of_family) and self.encoder(dataset).is_given

    def encoder(self, dataset: Dataset, choice: Choice = NOT_CHOSEN) -> Encoder:
        """For these columns. `choice` is what `auto` chose, if that is the family."""
        return Encoder(emission_for(self.emission, dataset, choice), [], self.transitions, dataset)

    def settings(self) -> dict[str, Any]:
        """Fields of the operations' arguments."""
        return {name: value for kind in self.transitions for name, value in kind.settings().items()}

    def tables(self) -> Arrays:
        """Arrays for the operations."""
        return {name: values for kind in self.transitions for name, values in kind.tables().items()}

    @property
    def k_cut(self) -> float:
        """Where the prior on K is cut short, if it is."""
        return math.inf

    def splits_and_merges(self) -> bool:
        """Whether a sweep makes split-merge proposals."""
        return False

    def merging(self) -> Merging | None:
        """The rule that merges its states into regimes, or None if its states are its regimes."""
        return None

    def starting_states(self, chains: np.ndarray) -> np.ndarray:
        return np.array(STARTING_STATES)[chains % START_GROUPS]

    @abstractmethod
    def sweep(self) -> tuple[Op, ...]:
        """Its operations in order.

        Split-merge proposals need statistics that are up to date. CHECK_ROOM must follow a new K before anything uses
        it. RECORD comes once the path has been tallied, and before it is compacted.
        """


@dataclass(frozen=True, kw_only=True)
class Merged(Model):
    """A model whose states are merged into regimes, unless `merge` is false."""

    merge: bool | None = None
    regime_count: int | None = None
    least_visit: float | None = None

    def merging(self) -> Merging | None:
        wanted = Merging(self.regime_count, self.least_visit).checked()
        if self.merge is None or fields.switch("merge", self.merge):
            return wanted
        if any(wanted):
            raise InputError("regime_count and least_visit can't go with merge = false")
        return None
