"""A results file's data and parameter draws, a series at a time."""

from functools import cached_property

import numpy as np

from gpuhmm.data.dataset import Covariates, Dataset
from gpuhmm.families.emission import Arrays
from gpuhmm.results.convergence import Regimes
from gpuhmm.results.file import Tree
from gpuhmm.results.parameters import Parameters
from gpuhmm.results.reading import in_memory
from gpuhmm.results.selection import Selections

NOT_THE_FAMILYS = ("occupancy", "initial", "weight", "regime", "probe_percent")
WINDOW = 256  # series, at most


class Stored:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._series = range(0)  # those in the window
        self._held: tuple[int, Tree] | None = None

    @property
    def sampler_version(self) -> int:
        return int(self._tree.attributes["sampler_version"])

    @property
    def sources(self) -> list[str]:
        return list(self._tree.attributes["sources"].split())

    def values(self, group: str) -> dict[str, np.ndarray]:
        return _values(self._tree, group)

    def draws(self, quantity: str) -> np.ndarray:
        """[chain, draw, series]."""
        return self._tree.groups["posterior"][quantity].values

    @cached_property
    def dataset(self) -> Dataset:
        return _dataset(self._tree)

    @cached_property
    def outline(self) -> Dataset:
        """The data's columns, symbols and covariates, with no series."""
        return _dataset(self._outline)

    @cached_property
    def dimensions(self) -> dict[str, tuple[str, ...]]:
        """Of each of the family's parameters, after that of the states."""
        variables = self._outline.groups["parameters"].items()
        return {
            name: dimensions[1:]
            for name, (dimensions, _) in variables
            if dimensions[0] == "state" and name not in NOT_THE_FAMILYS
        }

    def labels(self, dimension: str) -> list[str]:
        group = self._outline.groups["parameters"]
        if dimension in group:
            return list(group[dimension].values)
        if dimension == "column":
            return self.outline.columns
        if dimension == "covariate":
            return list(self._outline.groups["observed_data"]["covariate"].values)
        if dimension == "code":
            return list(map(str, range(group["code_probability"].values.shape[1])))
        dimensions, values = group["coefficient"]
        return [str(lag + 1) for lag in range(values.shape[dimensions.index("lag")])]

    def priors(self, index: int) -> Arrays:
        variables = self._tree.groups["resolved_priors"].items()
        return {name: values[index] for name, (dimensions, values) in variables if dimensions[0] == "series" != name}

    def data(self, index: int) -> Dataset:
        return _dataset(self._one(index))

    def k_plus(self, index: int) -> np.ndarray:
        """[chain, draw]."""
        return self._one(index).groups["posterior"]["k_plus"].values[..., 0]

    def parameters(self, index: int) -> Parameters | None:
        """A failed series has none, nor has a run that was interrupted before it stored any."""
        group = _values(tree := self._one(index), "parameters")
        if not len(group["occupancy"]):
            return None

        def draws(name: str) -> np.ndarray:
            return tree.groups["posterior"][name].values[:, group["draw"]].ravel()

        return Parameters(
            k=group["k"].ravel().astype(np.int64),
            log_likelihood=draws("log_likelihood"),
            occupancy=group["occupancy"],
            start=group["initial" if "initial" in group else "weight"],
            transitions=group.get("transition"),
            emission={name: group[name] for name in self.dimensions},
            concentrations={
                name: draws(name) for name in ("alpha", "gamma", "stickiness") if name in tree.groups["posterior"]
            },
        )

    def stored_regimes(self, index: int) -> Regimes:
        group = self._one(index).groups["parameters"]
        return Regimes(group["regime"].values, group["probe_percent"].values)

    def _one(self, index: int) -> Tree:
        """Series that are asked for in order are read in ever larger windows, and others singly."""
        if self._held and self._held[0] == index:
            return self._held[1]
        if index not in self._series:
            count = min(2 * len(self._series), WINDOW) if self._series and index == self._series.stop else 1
            self._series = range(index, index + count)
            self._window = Selections(in_memory(self._selections.between(index, index + count)))
        self._held = index, self._window.between(index - self._series.start, index - self._series.start + 1)
        return self._held[1]

    @cached_property
    def _selections(self) -> Selections:
        return Selections(self._tree)

    @cached_property
    def _outline(self) -> Tree:
        return self._selections.between(0, 0)


def _values(tree: Tree, group: str) -> dict[str, np.ndarray]:
    return {name: values for name, (_, values) in tree.groups[group].items()}


def _dataset(tree: Tree) -> Dataset:
    layout, observed = _values(tree, "constant_data"), _values(tree, "observed_data")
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
        time_step=tree.attributes["time_step"],
        numeric=tuple(observed["column"][observed["is_text"] == 0]) if "is_text" in observed else (),
        covariates=Covariates(
            list(zip(observed["covariate_column"], observed["covariate_level"], strict=True)),
            observed["covariate_value"],
        )
        if "covariate" in observed
        else None,
    )
