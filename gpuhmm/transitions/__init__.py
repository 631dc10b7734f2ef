"""How states follow one another. Each kind of transition model has a file, and knows nothing of the families."""

from dataclasses import replace
from typing import NamedTuple

from gpuhmm.data.options import Reading
from gpuhmm.transitions.constraints import Constraints
from gpuhmm.transitions.covariates import Covariates, SlopeEncoding
from gpuhmm.transitions.kind import Keys
from gpuhmm.transitions.labels import LabelEncoding, Labels
from gpuhmm.transitions.members import OwnTransitions
from gpuhmm.transitions.rows import DirichletRows
from gpuhmm.transitions.start import Start

VARIABLES = (*LabelEncoding.variables, *SlopeEncoding.variables)  # of the results, beside the family's


class Transitions(NamedTuple):
    """A model has one of every kind, most of which add nothing. The kernels find their parameters in this order."""

    rows: DirichletRows
    start: Start
    constraints: Constraints
    labels: Labels
    covariates: Covariates
    members: OwnTransitions

    @staticmethod
    def of(keys: Keys, most_states: int) -> "Transitions":
        start = Start(keys)
        constraints = Constraints(keys)
        labels = Labels(keys, constraints, most_states)
        return Transitions(DirichletRows(keys), start, constraints, labels, Covariates(keys), OwnTransitions(keys))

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
        return not (self.keeps_rows or any(kind.columns for kind in self))

    def reading(self, reading: Reading) -> Reading:
        """With the columns that it needs."""
        covariates = tuple(dict.fromkeys([*reading.covariate, *self.covariates.columns]))
        return replace(reading, covariate=covariates, known=self.labels.columns)

    def free_parameters(self, slopes: int) -> int:
        """Of the start and the matrix, where each transition has so many slopes."""
        start, *rows = self.constraints.allowed.sum(axis=1) - 1
        return int(start * (not self.start.stationary) + sum(rows) * (1 + slopes))
