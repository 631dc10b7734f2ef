"""The HMM with a fixed number of states."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.backends.ops import Op
from gpuhmm.data.dataset import Dataset
from gpuhmm.errors import InputError
from gpuhmm.models.encoder import Encoder
from gpuhmm.models.model import Model
from gpuhmm.selection.auto import emission_for
from gpuhmm.selection.choice import NOT_CHOSEN, Choice
from gpuhmm.transitions.rows import ALPHA, STICKINESS


@dataclass(frozen=True)
class FiniteHMM(Model):
    """The telescoping HMM with K fixed at `states`. Many states and a small alpha make it the sparse HMM.

    `transition_covariate` names columns that act on the transitions, and `known` one that gives the state at some
    steps. With `left_to_right`, `forbidden` transitions as [from, to], or `state_priors`, the states keep the user's
    numbers. With `vary="transitions"`, each member has a transition matrix of its own, about a common one.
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
    vary: str | None = None
    left_to_right: bool | None = None
    forbidden: Sequence[Sequence[int]] | None = None
    state_priors: Sequence[Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        if self.states == 0:
            raise InputError("the finite model needs its number of states: set `states`")
        fields.whole("states", self.states, 1, MAX_STATES)
        if self.state_priors is not None:
            self._check_state_priors(self.state_priors)
        super().__post_init__()

    def _check_state_priors(self, given: Any) -> None:
        tables = isinstance(given, list | tuple) and all(isinstance(one, Mapping) for one in given)
        if not tables or len(given) != self.states:
            raise InputError(f"state_priors must be a list of {self.states} tables of the family's keys, one a state")
        for one in (member for keys in given for member in self.emission.with_priors(keys).members()):
            learned = any(isinstance(getattr(one, key, None), Mapping) for key in ("scale", "rate"))
            if learned or {*one.shared} & {*one.parameter_names}:
                raise InputError("states with priors of their own can't share a parameter, or a learned scale or rate")

    @property
    def most_states(self) -> int:
        return self.states

    def encoder(self, dataset: Dataset, choice: Choice = NOT_CHOSEN) -> Encoder:
        if not self.state_priors:
            return super().encoder(dataset, choice)
        family = self.emission.with_common_resolution(self.state_priors)
        by_state = [emission_for(family.with_priors(keys), dataset) for keys in self.state_priors]
        return Encoder(emission_for(family, dataset, choice), by_state, self.transitions, dataset)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"in_place": self.transitions.keeps_rows}

    def starting_states(self, chains: np.ndarray) -> np.ndarray:
        return np.full(len(chains), self.states)

    def sweep(self) -> tuple[Op, ...]:
        paths = Op.SAMPLE_PATHS, Op.REDO_PATHS, Op.TALLY, Op.RECORD, Op.COMPACT
        if not self.transitions.keeps_rows:
            parameters = Op.GATHER_STATISTICS, Op.UPDATE_PARAMETERS, Op.DRAW_EMISSIONS, Op.DRAW_ROWS
            return *parameters, *paths, Op.UPDATE_CONCENTRATIONS
        return (
            *(Op.GATHER_STATISTICS, *[Op.SWAP_NUMBERS] * bool(self.state_priors), Op.UPDATE_PARAMETERS),
            *(op for kind in self.transitions for op in kind.operations()),
            *(Op.UPDATE_ROWS, Op.DRAW_EMISSIONS, *paths),
        )
