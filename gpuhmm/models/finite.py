"""The HMM with a fixed number of states."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.backends.ops import Op
from gpuhmm.errors import InputError
from gpuhmm.models.model import Model
from gpuhmm.models.priors import ALPHA, STICKINESS


@dataclass(frozen=True)
class FiniteHMM(Model):
    """The telescoping HMM with K fixed at `states`. Many states and a small alpha make it the sparse HMM."""

    kind = "finite"
    _: KW_ONLY
    states: int = 0
    alpha: float | fields.Form = field(default_factory=ALPHA.copy)
    stickiness: float | fields.Form = field(default_factory=STICKINESS.copy)
    initial: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.states == 0:
            raise InputError("the finite model needs its number of states: set `states`")
        fields.whole("states", self.states, 1, MAX_STATES)
        fields.positive("initial", self.initial, 1e12)

    def settings(self) -> dict[str, Any]:
        return {"initial": self.initial}

    def starting_states(self, chains: np.ndarray) -> np.ndarray:
        return np.full(len(chains), self.states)

    def sweep(self) -> tuple[Op, ...]:
        return (
            *(Op.GATHER_STATISTICS, Op.UPDATE_PARAMETERS, Op.DRAW_EMISSIONS, Op.DRAW_ROWS),
            *(Op.SAMPLE_PATHS, Op.REDO_PATHS, Op.TALLY, Op.RECORD, Op.COMPACT),
            Op.UPDATE_CONCENTRATIONS,
        )
