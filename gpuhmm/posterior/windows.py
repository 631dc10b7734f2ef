"""A results file's data and parameter draws, a series at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gpuhmm.data.dataset import Covariates, Dataset
from gpuhmm.data.members import member_numbers
from gpuhmm.effects import DIMENSIONS, SD
from gpuhmm.results.convergence import REGIME_VARIABLES, Regimes
from gpuhmm.results.file import Tree
from gpuhmm.results.parameters import Parameters
from gpuhmm.results.selection import Selections
from gpuhmm.variables import Arrays, Variable, Variables, values_of

NOT_THE_FAMILYS = ("occupancy", "initial", "weight", *REGIME_VARIABLES)
WINDOW = 256  # series, at most
HELD_SERIES = 3 * WINDOW  # an answer looks ahead by a window's worth of series, and then comes back to them
Value = TypeVar("Value")


class _Window:
    """Some neighbouring series. Each variable is read for them all when it is first used."""

    def __init__(self, selections: Selections, series: range) -> None:
        self.series = series
        self.remembered: dict[Any, Any] = {}
        self._tree = selections.between(series.start, series.stop)
        self._ends = selections.ends
        self._thinned: dict[str, np.ndarray] = {}

    @cached_property
    def dataset(self) -> Dataset:
        return _dataset(self._tree)

    def parameter(self, name: str, index: int) -> np.ndarray:
        dimensions, values = self._tree.groups["parameters"][name]
        ends = self._ends[dimensions[0]]
        first = ends[self.series.start]
        return values[ends[index] - first : ends[index + 1] - first]

    def draws(self, name: str, index: int) -> np.ndarray:
        """[chain, draw]."""
        return self._tree.groups["posterior"][name].values[..., index - self.series.start]

    def at_parameter_draws(self, name: str, index: int) -> np.ndarray:
        if name not in self._thinned:
            values = self._tree.groups["posterior"][name].values[:, self._tree.groups["parameters"]["draw"].values]
            self._thinned[name] = values.reshape(-1, values.shape[2]).T.copy()
        return self._thinned[name][index - self.series.start]


class StoredDraws:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._windows: list[_Window] = []  # the latest last

    @property
    def sources(self) -> list[str]:
        return list(self.tree.attributes["sources"].split())

    def values(self, group: str) -> dict[str, np.ndarray]:
        return values_of(self.tree.groups[group])

    def draws(self, quantity: str) -> np.ndarray:
        """[chain, draw, series]."""
        return self.tree.groups["posterior"][quantity].values

    @cached_property
    def dataset(self) -> Dataset:
        return _dataset(self.tree)

    @cached_property
    def outline(self) -> Dataset:
        """The data's columns, symbols and covariates, with no series."""
        return _dataset(self._outline)

    @cached_property
    def dimensions(self) -> dict[str, tuple[str, ...]]:
        """Of each of the family's parameters, after that of the states."""
        group = self._outline.groups["parameters"]
        names = [name for name in group if group[name].dimensions[0] == "state" and name not in NOT_THE_FAMILYS]
        return {name: group[name].dimensions[1:] for name in names}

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
        return {name: values[index] for name, values in self._priors.items()}

    def prior_variables(self, index: int) -> Variables:
        """With their dimensions, and less those of other series' families."""
        stored = self._outline.groups["resolved_priors"]
        own = {name: values for name, values in self.priors(index).items() if not np.isnan(values).all()}
        return {name: Variable(stored[name].dimensions[1:], values) for name, values in own.items()}

    def remembered(self, index: int, key: Any, work_out: Callable[[], Value]) -> Value:
        """Something that is worked out from a series, and kept for as long as that series is held."""
        remembered = self._window(index).remembered
        if (index, key) not in remembered:
            remembered[index, key] = work_out()
        return remembered[index, key]

    def data(self, index: int) -> Dataset:
        window = self._window(index)
        place = index - window.series.start
        return self.remembered(index, "data", lambda: window.dataset.between(place, place + 1))

    def members_of(self, index: int) -> np.ndarray:
        """The member of each of a series' sequences."""
        return self.remembered(index, "members", lambda: member_numbers(self.data(index)))

    def k_plus(self, index: int) -> np.ndarray:
        return self.series_draws("k_plus", index)

    def series_draws(self, quantity: str, index: int) -> np.ndarray:
        """[chain, draw]."""
        return self._window(index).draws(quantity, index)

    def parameters(self, index: int) -> Parameters | None:
        """A failed series has none, nor has a run that was interrupted before it stored any."""
        return self.remembered(index, "parameters", lambda: self._read_parameters(index))

    def required_parameters(self, index: int) -> Parameters:
        """Those of a series that is known to have some."""
        parameters = self.parameters(index)
        assert parameters
        return parameters

    def _read_parameters(self, index: int) -> Parameters | None:
        window = self._window(index)
        if not len(occupancy := window.parameter("occupancy", index)):
            return None
        ordered = "transition" in self._outline.groups["parameters"]
        return Parameters(
            k=window.parameter("k", index).ravel().astype(np.int64),
            log_likelihood=window.at_parameter_draws("log_likelihood", index),
            occupancy=occupancy,
            start=window.parameter("initial" if ordered else "weight", index),
            transitions=window.parameter("transition", index) if ordered else None,
            states={name: window.parameter(name, index) for name in self.dimensions},
            effects=self._read_effects(index),
        )

    def _read_effects(self, index: int) -> Arrays:
        """The file has a member's for each of its sequences."""
        found: Arrays = {}
        for name in (name for name in DIMENSIONS if name in self._outline.groups["parameters"]):
            own, sds = (self._window(index).parameter(key, index).astype(float) for key in (name, name + SD))
            if not np.isnan(sds).all():
                firsts = np.unique(self.members_of(index), return_index=True)[1]
                found[name] = own[firsts].reshape(len(firsts), -1, own.shape[-1]).swapaxes(0, 1)
                found[name + SD] = sds.reshape(-1, sds.shape[-1])
        return found

    def concentrations(self, index: int) -> Arrays:
        """At a series' parameter draws."""
        names = [name for name in ("alpha", "gamma", "stickiness") if name in self._outline.groups["posterior"]]
        return {name: self._window(index).at_parameter_draws(name, index) for name in names}

    def stored_regimes(self, index: int) -> Regimes:
        window = self._window(index)
        return Regimes(*(window.parameter(name, index) for name in REGIME_VARIABLES))

    def _window(self, index: int) -> _Window:
        """Series that are asked for in order are read in ever larger windows, and others singly."""
        for window in reversed(self._windows):
            if index in window.series:
                return window
        last = self._windows[-1].series if self._windows else range(0)
        count = min(4 * len(last), WINDOW) if last and index == last.stop else 1
        self._windows.append(_Window(self._selections, range(index, min(index + count, self._selections.count))))
        while sum(len(window.series) for window in self._windows) > HELD_SERIES:
            del self._windows[0]
        return self._windows[-1]

    @cached_property
    def _priors(self) -> Arrays:
        variables = self.tree.groups["resolved_priors"].items()
        return {name: values for name, (dimensions, values) in variables if dimensions[0] == "series" != name}

    @cached_property
    def _selections(self) -> Selections:
        return Selections(self.tree)

    @cached_property
    def _outline(self) -> Tree:
        return self._selections.between(0, 0)


def _dataset(tree: Tree) -> Dataset:
    layout = values_of(tree.groups["constant_data"])
    observed = values_of(tree.groups["observed_data"])
    covariates = None
    if "covariate" in observed:
        labels = list(zip(observed["covariate_column"], observed["covariate_level"], strict=True))
        covariates = Covariates(labels, observed["covariate_value"])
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
        covariates=covariates,
    )
