"""What a model says of the switching, and the parts that this adds to its family."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuhmm.data.options import Reading, is_named

SLOPE_SD = 2.5  # of the log odds, for a standard deviation of the covariate


@dataclass(frozen=True)
class Switching:
    """It is false if it says nothing."""

    states: int = 0  # of the finite model
    covariates: tuple[str, ...] = ()
    slope_sd: float = SLOPE_SD
    allowed: np.ndarray | None = None  # [row, state], with the start row first, where the user numbers the states
    state_priors: tuple[Mapping[str, Any], ...] = ()
    known: str | None = None
    stationary: bool = False

    def __bool__(self) -> bool:
        return bool(self.keeps_states or self.known or self.stationary)

    @property
    def numbered(self) -> bool:
        return self.allowed is not None

    @property
    def keeps_states(self) -> bool:
        """Whether a state that a path doesn't visit still belongs in the answers."""
        return self.numbered or bool(self.covariates)

    def is_known(self, column: str) -> bool:
        return bool(self.known and is_named(column, [self.known]))

    def drives(self, column: str) -> bool:
        return bool(column) and is_named(column, self.covariates)

    def reading(self, reading: Reading) -> Reading:
        covariates = tuple(dict.fromkeys([*reading.covariate, *self.covariates]))
        return replace(reading, covariate=covariates, known=(self.known,) if self.known else ())
