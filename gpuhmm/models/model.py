"""What the engine asks of a model."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.layout import MAX_STATES, START_GROUPS
from gpuhmm.backends.ops import Op
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading
from gpuhmm.errors import InputError
from gpuhmm.families import Auto, Family, emission_for
from gpuhmm.families.emission import Emission
from gpuhmm.families.switching import Switching
from gpuhmm.families.switching.emission import Switched
from gpuhmm.models.priors import Concentration, concentration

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
    kind: ClassVar[str]
    sliced: ClassVar[bool] = False
    ordered: ClassVar[bool] = True

    emission: Family = Auto()

    def __post_init__(self) -> None:
        if not isinstance(self.emission, Family):
            raise InputError(
                f"a model's first argument is its emission family, such as Gaussian(), not {self.emission!r}"
            )
        self.concentrations()
        self.has_moves()
        self.merging()
        self.switching()

    def switching(self) -> Switching:
        return Switching()

    def reading(self, reading: Reading) -> Reading:
        """With what it knows of the columns."""
        return self.switching().reading(self.emission.reading(reading))

    def emission_for(self, dataset: Dataset, choice: str = "") -> Emission:
        """`choice` is what `auto` chose."""
        switching = self.switching()
        family = self.emission.beneath(switching.state_priors) if switching.state_priors else self.emission
        emission = emission_for(family, dataset, choice)
        if not (switching.keeps_states or switching.known):
            return emission
        by_state = [emission_for(family.with_priors(keys), dataset) for keys in switching.state_priors]
        return Switched(emission, by_state, switching, dataset, self.most_states)

    @property
    def most_states(self) -> int:
        return self.switching().states or self.settings().get("k_max", MAX_STATES)

    def concentrations(self) -> dict[str, Concentration]:
        names = (name for name in ("alpha", "gamma", "stickiness") if hasattr(self, name))
        return {name: concentration(name, getattr(self, name)) for name in names}

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The other fields of the operations' state that the model sets."""

    @property
    def k_cut(self) -> float:
        """Where the prior on K is cut short, if it is."""
        return math.inf

    def has_moves(self) -> bool:
        """Whether it splits and merges states."""
        return False

    def merging(self) -> Merging | None:
        """None if its states are its regimes."""
        return None

    def tables(self) -> dict[str, np.ndarray]:
        return {}

    def starting_states(self, chains: np.ndarray) -> np.ndarray:
        return np.array(STARTING_STATES)[chains % START_GROUPS]

    @abstractmethod
    def sweep(self) -> tuple[Op, ...]:
        """Its operations in order.

        The moves need statistics that are up to date. CHECK_ROOM must follow a new K before anything uses it. RECORD
        comes once the path has been tallied, and before it is compacted.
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
