"""A results file's data and parameter draws, a series at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuhmm.backends.cpu.ragged import parts_of
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.emissions.family import Arrays
from gpuhmm.results.file import Tree

NOT_THE_FAMILYS = ("occupancy", "initial", "weight")


@dataclass(frozen=True)
class Parameters:
    """One series' draws, end to end."""

    k: np.ndarray  # [draw]
    log_likelihood: np.ndarray  # [draw]
    occupancy: np.ndarray  # [state]
    start: np.ndarray  # [state]
    transitions: np.ndarray | None  # each draw's matrix, by rows; a mixture has none
    emission: Arrays  # [state, ...]

    @cached_property
    def k_plus(self) -> np.ndarray:
        return np.add.reduceat(self.occupancy > 0, starts_of(self.k), dtype=np.int64)

    def visited(self) -> "Parameters":
        """With only the states that each draw's path visited. The rows are left to sum to less than 1."""
        kept, transitions = self.occupancy > 0, self.transitions
        if kept.all():
            return self
        if transitions is not None:
            widths = np.repeat(self.k, self.k)
            transitions = transitions[
                np.repeat(kept, widths) & kept[ranges(np.repeat(starts_of(self.k), self.k), widths)]
            ]
        emission = {name: values[kept] for name, values in self.emission.items()}
        return Parameters(
            self.k_plus, self.log_likelihood, self.occupancy[kept], self.start[kept], transitions, emission
        )

    def rows(self) -> np.ndarray:
        """Each draw's start row, and then its transition rows."""
        if self.transitions is None:
            return self.start
        lengths, order = np.append(self.k, self.k**2), np.arange(2 * len(self.k)).reshape(2, -1).T.ravel()
        return parts_of(np.append(self.start, self.transitions), lengths, order)


class Stored:
    def __init__(self, tree: Tree) -> None:
        self._groups = tree.groups
        self._time_step = tree.attributes["time_step"]

    def values(self, group: str) -> dict[str, np.ndarray]:
        return {name: values for name, (_, values) in self._groups[group].items()}

    @cached_property
    def dataset(self) -> Dataset:
        layout, observed = self.values("constant_data"), self.values("observed_data")
        return Dataset(
            names=list(layout["series"]),
            sequence_counts=layout["sequence_count"],
            sequence_names=list(layout["sequence_name"]),
            lengths=layout["length"],
            columns=list(observed["column"]),
            values=observed["value"],
            times=observed["time"],
            rows=np.broadcast_to(-1, len(observed["time"])),
            symbols=list(observed["symbol"]) if "symbol" in observed else None,
            time_step=self._time_step,
        )

    @cached_property
    def dimensions(self) -> dict[str, tuple[str, ...]]:
        """Of each of the family's parameters, after that of the states."""
        variables = self._groups["parameters"].items()
        return {name: own[1:] for name, (own, _) in variables if own[0] == "state" and name not in NOT_THE_FAMILYS}

    def labels(self, dimension: str) -> list[str]:
        group = self._groups["parameters"]
        if dimension in group:
            return list(group[dimension].values)
        return [str(lag + 1) for lag in range(group["coefficient"].values.shape[1])]

    def priors(self, index: int) -> Arrays:
        variables = self._groups["resolved_priors"].items()
        return {name: values[index] for name, (own, values) in variables if own[0] == "series" != name}

    def parameters(self, index: int) -> Parameters | None:
        """A failed series has none, nor has a run that was interrupted before it stored any."""
        group, (states, cells) = self.values("parameters"), (slice(*ends[index : index + 2]) for ends in self._ends)
        if states.start == states.stop:
            return None
        return Parameters(
            k=group["k"][index].ravel().astype(np.int64),
            log_likelihood=self._groups["posterior"]["log_likelihood"].values[:, group["draw"], index].ravel(),
            occupancy=group["occupancy"][states],
            start=group["initial" if "initial" in group else "weight"][states],
            transitions=group["transition"][cells] if "transition" in group else None,
            emission={name: group[name][states] for name in self.dimensions},
        )

    @cached_property
    def _ends(self) -> list[np.ndarray]:
        k = self._groups["parameters"]["k"].values.astype(np.int64)
        return [np.append(0, np.cumsum((k**power).sum(axis=(1, 2)))) for power in (1, 2)]
