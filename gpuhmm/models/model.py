"""What the engine asks of a model."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuhmm.backends.layout import START_GROUPS
from gpuhmm.backends.ops import Op
from gpuhmm.errors import InputError
from gpuhmm.families import Family, Gaussian
from gpuhmm.models.priors import Concentration, concentration

STARTING_STATES = (3, 6, 1, 4, 7, 2, 5, 8)  # chains start apart, so that their disagreement can show trouble
UNCHOSEN = Gaussian()  # this very one gives way to Categorical if the values are text


@dataclass(frozen=True)
class Model(ABC):
    kind: ClassVar[str]
    sliced: ClassVar[bool] = False
    ordered: ClassVar[bool] = True

    emission: Family = UNCHOSEN

    def __post_init__(self) -> None:
        if not isinstance(self.emission, Family):
            raise InputError(
                f"a model's first argument is its emission family, such as Gaussian(), not {self.emission!r}"
            )
        self.concentrations()
        self.has_moves()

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
