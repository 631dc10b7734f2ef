"""States that have labels: names that the data gives at some steps, or the user's numbers.

A path is held to a label by a density that is 0 in every other state. A known step's features are its label and the
number of steps that have it. A state's parameter is its label, or −1. Its statistics, over its known steps, are their
count and the sums of the label, of its square and of that number.
"""

import math
from typing import Any

import numpy as np

from gpuhmm import fields
from gpuhmm.backends.assembly import Part
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import is_named
from gpuhmm.device.intrinsics import Pointer, Vector, floats, inlined, where
from gpuhmm.errors import InputError, SeriesError
from gpuhmm.transitions.constraints import Constraints
from gpuhmm.transitions.kind import Encoding, Keys, Kind
from gpuhmm.transitions.paths import nearest_allowed
from gpuhmm.variables import Arrays, Variable, Variables

MODULUS = 1 << 20  # of a label's number of steps, so that a float holds it exactly
PULL = 100  # in bits for each doubling: how strongly a split sends known steps to the side that has more of them


class Labels(Kind):
    def __init__(self, keys: Keys, constraints: Constraints, most_states: int) -> None:
        known = keys.get("known")
        self.columns = () if known is None else fields.names("known", known)
        if self.columns not in ((), (known,)):
            raise InputError(f"known must be the name of one column, not {known!r}")
        self.numbered = constraints.keeps_states
        self.allowed = constraints.allowed
        self.most_states = most_states

    def is_known(self, column: str) -> bool:
        """Whether this column of the data holds the known states."""
        return is_named(column, self.columns)

    def settings(self) -> dict[str, Any]:
        return {"numbered": self.numbered}

    def encoding(self, dataset: Dataset) -> "LabelEncoding | None":
        return LabelEncoding(self, dataset) if self.numbered or self.columns else None


class LabelEncoding(Encoding):
    variables = ("number",)

    def __init__(self, kind: Labels, dataset: Dataset) -> None:
        self._kind = kind
        labels = dataset.covariate_labels
        self._places = [place for place, (column, _) in enumerate(labels) if kind.is_known(column)]
        self.names = [labels[place][1] for place in self._places]
        if kind.columns and not self.names:
            raise InputError(f"column {kind.columns[0]!r} gives no known state")
        last = kind.most_states - 1
        for name in set(self.names) - set(map(str, range(last + 1))) if kind.numbered else ():
            raise InputError(f"this model numbers its states, so a known state must be 0 to {last}, not {name!r}")
        self._codes = np.array([*(map(int, self.names) if kind.numbered else range(len(self.names))), -1])

    def known(self, series: Dataset) -> np.ndarray:
        """[step]: the state's label where it is known, and −1 elsewhere."""
        if not self.names:
            return np.full(len(series.values), -1)
        given = series.covariate_values[:, self._places] == 1
        return self._codes[np.column_stack([given, np.ones(len(given), bool)]).argmax(axis=1)]

    def part(self, dataset: Dataset) -> Part:
        if not self.names:  # the label is then only the state's number
            return Part((), 0, 0, 0, 1, 0, 0)
        known = self.known(dataset)
        if self._kind.numbered and (known >= 0).any():
            step = nearest_allowed(known, known, dataset.lengths, self._kind.allowed)[1]
            if step >= 0:
                sequence = dataset.sequence_names[np.searchsorted(np.cumsum(dataset.lengths), step, "right")]
                raise InputError(
                    f"{dataset.locate(step)}: in sequence {sequence!r}, no allowed transitions lead to state "
                    f"{known[step]}, which is known there"
                )
        return Part((__name__,), 0, 2, 0, 1, 1, 4, constants=(("numbered", int(self._kind.numbered)),))

    def resolve(self, series: Dataset) -> Variables:
        if (
            count := np.count_nonzero((series.covariate_values[:, self._places] == 1).any(axis=0))
        ) > self._kind.most_states:
            raise SeriesError(f"it has {count} known states, and the model at most {self._kind.most_states} states")
        return {}

    def features(self, series: Dataset, resolved: Arrays) -> np.ndarray:
        if not self.names:
            return super().features(series, resolved)
        known = self.known(series)
        counts = np.bincount(known + 1)[known + 1] % MODULUS
        return np.where(known[:, None] < 0, np.nan, np.column_stack([known, counts]))

    def decode(self, parameters: np.ndarray, resolved: Arrays) -> Variables:
        return {"number": Variable((), parameters[:, 0])}

    def coefficients(self, states: Arrays, resolved: Arrays) -> np.ndarray:
        return states["number"][:, None][:, : bool(self.names)]


@inlined
def log_density(coefficients: Pointer, observation: Pointer) -> Vector:
    gap = coefficients[0] - observation[0]
    return floats(where(gap * gap > 0.25, -math.inf, 0))


@inlined
def accumulate(statistics: Pointer, observation: Pointer, thread: int) -> None:
    name = np.float64(observation[0])
    if thread == 0 and name == name:
        statistics[0], statistics[1] = statistics[0] + 1, statistics[1] + name
        statistics[2], statistics[3] = statistics[2] + name * name, statistics[3] + observation[1]


@inlined
def draw(statistics: Pointer, parameters: Pointer, coefficients: Pointer, numbered: int) -> None:
    if not numbered:
        parameters[0] = statistics[1] / statistics[0] if statistics[0] else -1.0
    coefficients[0] = parameters[0]


@inlined
def log_marginal(statistics: Pointer, parameters: Pointer, numbered: int) -> float:
    """A state must have all the steps of one name, or no known step."""
    count = statistics[0]
    if numbered:
        return 0.0 if statistics[1] == count * parameters[0] else -math.inf
    whole = count * statistics[2] == statistics[1] ** 2 and statistics[3] == count * (int(count) % MODULUS)
    return 0.0 if whole else -math.inf


@inlined
def estimate(statistics: Pointer, coefficients: Pointer) -> None:
    """The side with more of the known steps then gets them all."""
    coefficients[0] = PULL * math.log2(statistics[0] + 1e-30)


@inlined
def deal_density(coefficients: Pointer, observation: Pointer) -> Vector:
    return floats(where(floats(observation[0]) >= 0, coefficients[0], 0))
