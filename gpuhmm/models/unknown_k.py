"""The prior and sweep that the telescoping models share: K is random, and the weights are static or dynamic."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.ops import Op
from gpuhmm.models.k_prior import k_tables, log_k_prior
from gpuhmm.models.model import Model
from gpuhmm.transitions.rows import ALPHA


@dataclass(frozen=True)
class UnknownK(Model):
    path_ops: ClassVar[tuple[Op, ...]]  # what draws the path
    _: KW_ONLY
    weights: str = "static"
    k_prior: fields.Form = field(default_factory=lambda: {"bnb": [1, 4, 3]})
    k_max: int = 100
    alpha: float | fields.Form = field(default_factory=ALPHA.copy)
    moves: bool = True

    def __post_init__(self) -> None:
        fields.choice("weights", self.weights, ("static", "dynamic"))
        super().__post_init__()

    @property
    def most_states(self) -> int:
        return len(self.log_k_prior())

    def log_k_prior(self) -> np.ndarray:
        return log_k_prior(self.k_prior, self.k_max)

    @property
    def k_cut(self) -> float:
        return self.k_max if np.ravel(self.k_prior.get("uniform", np.inf))[0] > self.k_max else np.inf

    def splits_and_merges(self) -> bool:
        return fields.switch("moves", self.moves)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"dynamic": self.weights == "dynamic", "k_max": self.most_states}

    def tables(self) -> dict[str, np.ndarray]:
        return super().tables() | k_tables(self.log_k_prior())

    def starting_states(self, chains: np.ndarray) -> np.ndarray:
        return np.minimum(super().starting_states(chains), self.most_states)

    def sweep(self) -> tuple[Op, ...]:
        return (
            *(Op.GATHER_STATISTICS, Op.UPDATE_PARAMETERS, Op.SPLIT_MERGE, Op.UPDATE_CONCENTRATIONS),
            *(Op.DRAW_K, Op.CHECK_ROOM, Op.DRAW_EMISSIONS, Op.DRAW_ROWS),
            *(*self.path_ops, Op.TALLY, Op.RECORD, Op.COMPACT),
        )
