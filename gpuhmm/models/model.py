"""What the engine asks of a model, and what it offers in return."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from gpuhmm.backends.layout import MOST_ATTEMPTS, START_GROUPS
from gpuhmm.backends.ops import Op
from gpuhmm.emissions import Family, Gaussian
from gpuhmm.errors import InputError
from gpuhmm.models.priors import Concentration, concentration

STARTING_STATES = (3, 6, 1, 4, 7, 2, 5, 8)  # chains start apart, so that their disagreement can show trouble
UNCHOSEN = Gaussian()  # this very one gives way to Categorical if the values are text
ATTEMPTS, SPLIT_SHARE = MOST_ATTEMPTS, 0.05


class Sampler(Protocol):
    @property
    def recording(self) -> bool:
        """Whether this sweep's draw is kept."""

    def run(self, *ops: Op) -> None:
        """Run operations on every chain."""

    def split_and_merge(self) -> None:
        """Make the moves, where they apply. The statistics must be up to date, and stay so."""

    def regroup(self) -> None:
        """Read each chain's new K, and give it room and a block that fit."""

    def record(self) -> None:
        """Keep the draw, if `recording`. The path must have been tallied, and not yet compacted."""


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
        self.attempts()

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

    def attempts(self) -> int:
        """To split or merge, in each sweep."""
        return 0

    def tables(self) -> dict[str, np.ndarray]:
        return {}

    def starting_states(self, chains: np.ndarray) -> np.ndarray:
        return np.array(STARTING_STATES)[chains % START_GROUPS]

    @abstractmethod
    def sweep(self, sampler: Sampler) -> None: ...
