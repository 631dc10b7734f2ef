"""The HMM with a fixed number of states."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.layout import MAX_STATES, MOST_DRIVEN
from gpuhmm.backends.ops import Op
from gpuhmm.errors import InputError
from gpuhmm.families.switching import SLOPE_SD, Switching
from gpuhmm.models.model import Model
from gpuhmm.models.priors import ALPHA, STICKINESS
from gpuhmm.models.switching import allowed_moves, check_state_priors, is_stationary, known_column, start_settings


@dataclass(frozen=True)
class FiniteHMM(Model):
    """The telescoping HMM with K fixed at `states`. Many states and a small alpha make it the sparse HMM.

    `transition_covariate` names columns that act on the moves, and `known` one that gives the state at some steps.
    With `left_to_right`, `forbidden` moves as [from, to], or `state_priors`, the states keep the user's numbers.
    """

    kind = "finite"
    _: KW_ONLY
    states: int = 0
    alpha: float | fields.Form = field(default_factory=ALPHA.copy)
    stickiness: float | fields.Form = field(default_factory=STICKINESS.copy)
    initial: float | str = 1.0
    known: str | None = None
    transition_covariate: str | Sequence[str] | None = None
    transition_slope_sd: float | None = None
    left_to_right: bool | None = None
    forbidden: Sequence[Sequence[int]] | None = None
    state_priors: Sequence[Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        if self.states == 0:
            raise InputError("the finite model needs its number of states: set `states`")
        fields.whole("states", self.states, 1, MAX_STATES)
        super().__post_init__()

    def switching(self) -> Switching:
        stationary = is_stationary(self.initial)
        covariates = fields.names(
            "transition_covariate", () if self.transition_covariate is None else self.transition_covariate
        )
        if covariates and stationary:
            raise InputError(
                "moves that depend on covariates have no stationary distribution, so initial can't be stationary"
            )
        if covariates and not 1 < self.states <= MOST_DRIVEN:
            raise InputError(f"with covariates on the moves, states must be 2 to {MOST_DRIVEN}, not {self.states}")
        slope_sd = fields.positive(
            "transition_slope_sd", SLOPE_SD if self.transition_slope_sd is None else self.transition_slope_sd, 100
        )
        priors = () if self.state_priors is None else check_state_priors(self.state_priors, self.states, self.emission)
        allowed = allowed_moves(self.states, self.left_to_right, self.forbidden, stationary)
        numbered = priors or self.left_to_right or self.forbidden
        return Switching(
            self.states,
            covariates,
            slope_sd,
            allowed if numbered else None,
            priors,
            known_column(self.known),
            stationary,
        )

    def settings(self) -> dict[str, Any]:
        switching = self.switching()
        in_place = switching.keeps_states or switching.stationary
        return start_settings(self.initial) | {"in_place": in_place, "numbered": switching.numbered}

    def tables(self) -> dict[str, np.ndarray]:
        return {} if (allowed := self.switching().allowed) is None else {"allowed": allowed}

    def free_moves(self, covariates: int) -> int:
        """How many free parameters the start and the moves have."""
        switching = self.switching()
        allowed = allowed_moves(self.states, self.left_to_right, self.forbidden, False)
        start, *rows = allowed.sum(axis=1) - 1
        return int(start * (not switching.stationary) + sum(rows) * (1 + covariates))

    def starting_states(self, chains: np.ndarray) -> np.ndarray:
        return np.full(len(chains), self.states)

    def sweep(self) -> tuple[Op, ...]:
        paths, switching = (Op.SAMPLE_PATHS, Op.REDO_PATHS, Op.TALLY, Op.RECORD, Op.COMPACT), self.switching()
        if not self.settings()["in_place"]:
            parameters = Op.GATHER_STATISTICS, Op.UPDATE_PARAMETERS, Op.DRAW_EMISSIONS, Op.DRAW_ROWS
            return *parameters, *paths, Op.UPDATE_CONCENTRATIONS
        return (
            *(Op.GATHER_STATISTICS, *[Op.SWAP_NUMBERS] * bool(switching.state_priors), Op.UPDATE_PARAMETERS),
            *[Op.EXPAND_SLOPES, Op.UPDATE_SLOPES] * 2 * bool(switching.covariates),
            *(Op.UPDATE_ROWS, Op.DRAW_EMISSIONS, *paths),
        )
