"""How states follow one another. Each kind of transition model has a file, and knows nothing of the families."""

from dataclasses import replace
from typing import NamedTuple

from gpuhmm.data.options import Reading
from gpuhmm.transitions.constraints import Constraints
from gpuhmm.transitions.covariates import Covariates, SlopeEncoding
from gpuhmm.transitions.durations import DurationEncoding, Durations
from gpuhmm.transitions.given import Given
from gpuhmm.transitions.histories import Histories
from gpuhmm.transitions.kind import Keys
from gpuhmm.transitions.labels import LabelEncoding, Labels
from gpuhmm.transitions.members import OwnTransitions
from gpuhmm.transitions.rows import DirichletRows
from gpuhmm.transitions.start import Start

PHASE_STATE = "phase_state"  # in a larger chain, each phase's state within its draw
# The states' variables that are not the family's.
VARIABLES = (*LabelEncoding.variables, *SlopeEncoding.variables, *DurationEncoding.variables, PHASE_STATE)


class Transitions(NamedTuple):
    """A model has one of every kind, most of which add nothing. The kernels find their parameters in this order."""

    rows: DirichletRows
    start: Start
    constraints: Constraints
    labels: Labels
    covariates: Covariates
    members: OwnTransitions
    durations: Durations
    histories: Histories
    given: Given

    @staticmethod
    def of(keys: Keys, most_states: int, earlier_states: int) -> "Transitions":
        """The family's density reads so many earlier states."""
        given = Given(keys)
        constraints = Constraints(keys, given)
        return Transitions(
            DirichletRows(keys, given),
            Start(keys, given),
            constraints,
            Labels(keys, constraints, most_states),
            Covariates(keys),
            OwnTransitions(keys),
            Durations(keys, constraints),
            Histories(keys, earlier_states),
            given,
        )

    @property
    def phase_count(self) -> int:
        """The most states in the larger chain that paths go through, or 0 if there is none."""
        return max(kind.phase_count for kind in self)

    @property
    def keeps_states(self) -> bool:
        return any(kind.keeps_states for kind in self)

    @property
    def keeps_rows(self) -> bool:
        return any(kind.keeps_rows or kind.keeps_states for kind in self)

    @property
    def is_driven(self) -> bool:
        """Whether the matrix may differ from step to step."""
        return bool(self.covariates.columns) or self.members.varies

    @property
    def is_plain(self) -> bool:
        """Whether the user has said nothing that is tied to single steps or to numbered states."""
        kinds = (kind for kind in self if kind is not self.durations)
        return not any(kind.keeps_rows or kind.keeps_states or kind.columns for kind in kinds)

    def reading(self, reading: Reading) -> Reading:
        """With the columns that it needs."""
        covariates = tuple(dict.fromkeys([*reading.covariate, *self.covariates.columns]))
        return replace(reading, covariate=covariates, known=self.labels.columns)

    def free_parameters(self, slopes: int) -> int:
        """Of the start and the matrix, where each transition has so many slopes."""
        start, *rows = self.constraints.allowed.sum(axis=1) - 1
        of_start = start * (self.given.start is None and not self.start.stationary)
        of_rows = sum(rows) * (1 + slopes) * (self.given.matrix is None)
        return int(of_start + of_rows + len(rows) * self.durations.are_learned)
