"""The HMM with a fixed number of states."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.backends.ops import Op
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import listed
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Emission
from gpuhmm.models.encoder import Encoder
from gpuhmm.models.model import Model
from gpuhmm.selection.auto import Auto, emission_for
from gpuhmm.selection.choice import NOT_CHOSEN, Choice
from gpuhmm.transitions import histories
from gpuhmm.transitions.given import OF_TRANSITIONS, arrays_of
from gpuhmm.transitions.rows import ALPHA, STICKINESS

HELD_STEPS = 2048  # whose messages a path through phases holds at a time; a multiple of the kernel's block


class _Default(dict[str, Any]):
    """A prior that the user didn't give."""


@dataclass(frozen=True)
class FiniteHMM(Model):
    """The telescoping HMM with K fixed at `states`. Many states and a small alpha make it the sparse HMM.

    `transition_covariate` names columns that act on the transitions, and `known` one that gives the state at some
    steps. With `left_to_right`, `forbidden` transitions as [from, to], or `state_priors`, the states keep the user's
    numbers. With `vary="transitions"`, each member has a transition matrix of its own, about a common one.

    `durations="negative_binomial"` makes it semi-Markov. `given` holds parameters at the user's values, by their names
    in the results, and the states then keep that order.
    """

    kind = "finite"
    _: KW_ONLY
    states: int = 0
    alpha: float | fields.Form = field(default_factory=lambda: _Default(ALPHA))
    stickiness: float | fields.Form = field(default_factory=lambda: _Default(STICKINESS))
    initial: float | str = 1.0
    known: str | None = None
    transition_covariate: str | Sequence[str] | None = None
    transition_slope_sd: float | None = None
    vary: str | None = None
    left_to_right: bool | None = None
    forbidden: Sequence[Sequence[int]] | None = None
    state_priors: Sequence[Mapping[str, Any]] | None = None
    durations: str | None = None
    given: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        given = arrays_of({} if self.given is None else self.given)
        object.__setattr__(self, "given", {name: values.tolist() for name, values in given.items()} or None)
        object.__setattr__(self, "states", self.states or len(next(iter(given.values()), ())))
        if self.durations == "geometric":
            object.__setattr__(self, "durations", None)
        if self.states == 0:
            raise InputError("the finite model needs its number of states: set `states`")
        fields.whole("states", self.states, 1, MAX_STATES)
        if self.state_priors is not None:
            self._check_state_priors(self.state_priors)
        for key, prior in histories.DEFAULT_PRIORS.items() if getattr(self.emission, "earlier_states", 0) else ():
            if isinstance(getattr(self, key), _Default):
                object.__setattr__(self, key, prior)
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

    def for_data(self, dataset: Dataset) -> Self:
        """Given parameters with no family are the Gaussian's, as priors are."""
        if self.transitions.given.of_family and isinstance(self.emission, Auto):
            return replace(self, emission=self.emission.as_gaussian()).for_data(dataset)
        return super().for_data(dataset)

    def encoder(self, dataset: Dataset, choice: Choice = NOT_CHOSEN) -> Encoder:
        family = self.emission.with_common_resolution(self.state_priors) if self.state_priors else self.emission
        by_state = [emission_for(family.with_priors(keys), dataset) for keys in self.state_priors or ()]
        emission = emission_for(family, dataset, choice).among(self.states)
        if given := self.transitions.given.of_family:
            self._check_given(emission)
            emission = emission.holding(given, dataset)
        return Encoder(emission, by_state, self.transitions, dataset)

    def _check_given(self, emission: Emission) -> None:
        if emission.effects:
            raise InputError("given parameters of the states can't go with vary")
        for name, values in self.transitions.given.of_family.items():
            if name in self.emission.shared and np.ptp(values, axis=0).any():
                raise InputError(f"{name} is shared, but its given values differ between the states")
        for name in (name for name in self.transitions.given.of_family if name not in emission.givable):
            usable = listed([*OF_TRANSITIONS, *emission.givable])
            raise InputError(f"{name!r} can't be given under the {self.emission.title} family, which takes {usable}")

    def settings(self) -> dict[str, Any]:
        found = super().settings() | {"in_place": self.transitions.keeps_rows}
        phases = {"phase_count": self.transitions.phase_count, "k_max": self.states, "window": HELD_STEPS}
        return found | (phases if self.transitions.phase_count else {})

    def starting_states(self, chains: np.ndarray) -> np.ndarray:
        return np.full(len(chains), self.states)

    def sweep(self) -> tuple[Op, ...]:
        transitions = self.transitions
        drawing = (Op.SAMPLE_PHASES,) if transitions.phase_count else (Op.SAMPLE_PATHS, Op.REDO_PATHS)
        paths = *drawing, Op.TALLY, Op.RECORD, Op.COMPACT
        if not transitions.keeps_rows:
            parameters = Op.GATHER_STATISTICS, Op.UPDATE_PARAMETERS, Op.DRAW_EMISSIONS, Op.DRAW_ROWS
            return *parameters, *paths, Op.UPDATE_CONCENTRATIONS
        swaps = bool(self.state_priors or (self.given and not transitions.given.of_family))
        trial = (Op.TRY_SHAPES, Op.JUDGE_SHAPES) * transitions.durations.are_learned
        return (
            *(Op.GATHER_STATISTICS, *[Op.SWAP_NUMBERS] * swaps, Op.UPDATE_PARAMETERS),
            *(op for kind in transitions for op in kind.operations()),
            *(Op.UPDATE_ROWS, Op.DRAW_EMISSIONS, *trial, *paths),
        )
