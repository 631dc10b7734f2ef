"""A fit's answers as tables and arrays, which its plots and its report are drawn from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gpuhmm import config, fields
from gpuhmm.answers import (
    checks,
    counts,
    forecast,
    hierarchy,
    members,
    modes,
    new_data,
    paths,
    regimes,
    residuals,
    sensitivity,
    simulating,
    states,
    transitions,
)
from gpuhmm.answers.fleet.courses import courses
from gpuhmm.answers.fleet.groups import Switches
from gpuhmm.answers.transitions import At
from gpuhmm.errors import InputError
from gpuhmm.models import Model
from gpuhmm.models.model import Merged
from gpuhmm.posterior import naming
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.results.diagnostics import probability_errors, shares_of
from gpuhmm.results.file import Tree, write_trees
from gpuhmm.results.identity import with_config
from gpuhmm.results.outputs import check_output
from gpuhmm.storage import Location
from gpuhmm.variables import Variable


class Tables:
    """The posterior of each series. `docs/answers.md` describes the tables, and `docs/results.md` the arrays.

    `series` is a name or several, and by default all. In a pooled fit it may name members. Answers are of regimes, at
    their likeliest number. `k_plus` asks for the sampler's states instead, from the draws that visit so many. Answers
    that filter, smooth or draw paths do so on `backend`.
    """

    def __init__(self, tree: Tree, remerge: bool = False) -> None:
        self.stored = StoredFit(tree, remerge)

    @property
    def tree(self) -> Tree:
        """All that `save` writes."""
        return self.stored.labelled_tree

    def with_regimes(self, regime_count: int | None = None, least_visit: float | None = None) -> Self:
        """The same draws, merged into this many regimes, or into ones that last this long at least.

        `save` and `update` keep the rule.
        """
        if not isinstance(self.model, Merged):
            raise InputError(f"the {self.model.kind} model's states are never merged")
        model = replace(self.model, merge=None, regime_count=regime_count, least_visit=least_visit)
        tables = self.config | {"model": config.describe(model, self.stored.settings)["model"]}
        attributes, groups = self.stored.tree
        return type(self)(Tree(with_config(attributes, tables), groups), remerge=True)

    def with_names(self, names: Sequence[str] | Mapping[Any, str], series: Names = None) -> Self:
        """The same fit, with its regimes named: in their order, or by their present numbers or names.

        `save` keeps them.
        """
        anchors = self.stored.anchors.copy()
        given = {naming.text_of(key): name for key, name in names.items()} if isinstance(names, Mapping) else None
        unused = set(given or ())
        for index, matched in regimes.all_matched(self.stored, series, None):
            own = list(map(naming.text_of, matched.names))
            renaming = given or dict(zip(own, names, strict=False))
            found = [renaming.get(key, name) for key, name in zip(own, matched.names, strict=True)]
            unused -= set(own)
            anchors[index] = naming.anchors_of(naming.checked(found), self.stored.profiles(index, matched))
        for key in unused:
            raise InputError(f"there is no regime {key!r}")
        return type(self)(self.tree.with_variables("constant_data", {"anchors": Variable(("series",), anchors)}))

    def __repr__(self) -> str:
        return f"<Fit: {len(self.series):,} series, {self.model.kind} model, {self.model.emission.title} emissions>"

    @property
    def config(self) -> dict[str, dict[str, Any]]:
        return json.loads(self.stored.tree.attributes["config"])

    @property
    def model(self) -> Model:
        return self.stored.model

    @property
    def series(self) -> list[str]:
        return list(self.stored.names)

    @property
    def posterior(self) -> dict[str, np.ndarray]:
        """Each quantity's draws, as [chain, draw, series]."""
        return {name: values for name, values in self.stored.values("posterior").items() if values.ndim == 3}

    @property
    def failures(self) -> dict[str, str]:
        """Why each failed series failed."""
        reasons = self.stored.values("constant_data")["failure"]
        return {name: reason for name, reason in zip(self.series, reasons, strict=True) if reason}

    @property
    def status(self) -> pd.Series:
        """For each series: converged, not converged or failed."""
        return pd.Series(counts.status(self.stored), pd.Index(self.series, name="series"), name="status")

    def summary(self, series: Names = None) -> pd.DataFrame:
        """A row for each series: its number of regimes, and whether to trust that."""
        return counts.summary(self.stored, series)

    def distribution(self, quantity: str = "regimes") -> pd.DataFrame:
        """A row for each series: the probability of each number of regimes, or p(K+) for "k_plus" and p(K) for "k"."""
        shares = self.stored.shares(fields.choice("quantity", quantity, ("regimes", "k_plus", "k")))
        return counts.by_count(shares, self.series, "series", quantity)

    def hierarchy(self, series: Names = None) -> pd.DataFrame:
        """A row for each number of regimes from 2: the strength of the split that makes it, and its probability."""
        return hierarchy.hierarchy(self.stored, series)

    def distribution_errors(self, series: Names = None) -> pd.DataFrame:
        """The Monte Carlo error of each p(K+ = k)."""
        indices = self.stored.indices(series)
        errors = probability_errors(counts.by_series(self.stored, "k_plus", indices))
        return counts.by_count(errors, np.take(self.series, indices), "series", "k_plus")

    def chain_distributions(self, series: str) -> pd.DataFrame:
        """Each chain's p(K+), for one series."""
        [draws] = counts.by_series(self.stored, "k_plus", self.stored.indices(series))
        return counts.by_count(shares_of(draws, draws.max() + 1), range(len(draws)), "chain", "k_plus")

    def chain_log_likelihoods(self, series: str) -> pd.Series:
        """Each chain's mean log-likelihood, for one series."""
        [draws] = counts.by_series(self.stored, "log_likelihood", self.stored.indices(series))
        return pd.Series(draws.mean(axis=1), pd.RangeIndex(len(draws), name="chain"), name="log_likelihood")

    def diagnostics(self, series: Names = None) -> pd.DataFrame:
        """R-hat and effective sample sizes: a row for each series and each quantity that doesn't depend on labels."""
        return counts.diagnostics(self.stored, series)

    def modes(self, series: Names = None) -> pd.DataFrame:
        """A row for each mode that a series' chains found: its share of them, its log-likelihood and its regimes."""
        return modes.modes(self.stored, series)

    def regime_diagnostics(self, series: Names = None) -> pd.DataFrame:
        """R-hat and effective sample sizes of each regime's occupancy, level and spread."""
        return modes.regime_diagnostics(self.stored, series)

    def warnings(self) -> list[str]:
        return counts.warnings(self.stored)

    def sensitivity(self, series: Names = None, **priors: Any) -> pd.DataFrame:
        """p(K+) under another `k_prior`, or another prior on a learned `alpha`, `gamma` or `stickiness`."""
        return sensitivity.sensitivity(self.stored, priors).iloc[self.stored.indices(series)].reset_index(drop=True)

    def regimes(self, series: Names = None, *, k_plus: int | None = None, interval: float = 0.9) -> pd.DataFrame:
        """A row for each regime: the median and interval of its occupancy, dwell time, level, spread and parameters."""
        return regimes.regimes(self.stored, series, k_plus, interval)

    def members(self, series: Names = None, *, interval: float = 0.9) -> pd.DataFrame:
        """A row for each member: the median and interval of its own effects, and of their standard deviation."""
        return members.members(self.stored, series, interval)

    def transitions(
        self, series: Names = None, *, k_plus: int | None = None, at: At = None, interval: float = 0.9
    ) -> pd.DataFrame:
        """A row for each pair of regimes: the mean and interval of the transition's probability.

        `at` gives covariates of the transitions a value each, or a list of them. The others are at their means, but for
        those that are worked out from them, such as a square.
        """
        return transitions.transitions(self.stored, series, k_plus, at, interval)

    def stationary(
        self, series: Names = None, *, k_plus: int | None = None, at: At = None, interval: float = 0.9
    ) -> pd.DataFrame:
        """A row for each regime: the mean and interval of its share of the time in the long run."""
        return transitions.stationary(self.stored, series, k_plus, at, interval)

    def slopes(self, series: Names = None, *, interval: float = 0.9) -> pd.DataFrame:
        """A row for each transition and covariate: the effect on the log odds against staying, with an interval."""
        return transitions.slopes(self.stored, series, interval)

    def covariate_range(self, covariate: str, series: str | None = None) -> list[Any]:
        """Values for `at` that span one series' covariate: 50 numbers, or the levels of its text."""
        return transitions.covariate_range(self.stored, covariate, self.stored.one(series))

    def relabelled(self, series: str | None = None, *, k_plus: int | None = None) -> Any:
        """One series' parameter draws with matched labels, as an xarray Dataset."""
        return regimes.relabelled(self.stored, series, k_plus)

    def states(
        self,
        series: Names = None,
        *,
        filtered: bool = False,
        probabilities: bool = False,
        k_plus: int | None = None,
        backend: str = "auto",
    ) -> pd.DataFrame:
        """A row for each time point: its likeliest regime, the chance of a change, and the mean level.

        They are smoothed, and so rest on later observations too, unless `filtered`. `probabilities` adds every
        regime's.
        """
        return states.own_states(self.stored, series, states.Asked(k_plus, filtered, probabilities, backend))

    def state_probabilities(
        self, series: str | None = None, *, filtered: bool = False, k_plus: int | None = None, backend: str = "auto"
    ) -> Any:
        """Every regime's probability at each of one series' time points, as an xarray DataArray."""
        return states.state_probabilities(self.stored, series, states.Asked(k_plus, filtered, True, backend))

    def cosegmentation(self, series: str | None = None, *, every: int = 1, backend: str = "auto") -> Any:
        """The probability that two time points share a regime, for every `every`th, as an xarray DataArray."""
        return states.cosegmentation(self.stored, series, every, backend)

    def episodes(self, series: Names = None, *, k_plus: int | None = None, backend: str = "auto") -> pd.DataFrame:
        """A row for each visit to a regime in `states`: its start, end, length and certainty."""
        return paths.episodes(self.stored, self.states(series, k_plus=k_plus, backend=backend))

    def paths(
        self, series: Names = None, *, count: int = 10, k_plus: int | None = None, backend: str = "auto"
    ) -> pd.DataFrame:
        """Whole paths through the regimes, drawn from the posterior: a row for each path and time point."""
        return paths.sampled(self.stored, series, count, k_plus, backend)

    def likeliest_path(self, series: Names = None, *, k_plus: int | None = None) -> pd.DataFrame:
        """The Viterbi path, a row a time point, under densities and transitions averaged over the draws."""
        return paths.likeliest(self.stored, series, k_plus)

    def groups(self, series: Names = None, *, tolerance: int = 2, backend: str = "auto") -> pd.DataFrame:
        """A row for each series. Those that switch within `tolerance` steps of one another share a group's number."""
        return Switches(courses(self.stored, series, backend), tolerance).table()

    def busy_times(self, series: Names = None, *, tolerance: int = 2, backend: str = "auto") -> pd.DataFrame:
        """A row for each time near which more series switch than would by chance."""
        return Switches(courses(self.stored, series, backend), tolerance).busy_times()

    def residuals(self, series: Names = None, *, backend: str = "auto") -> pd.DataFrame:
        """A row for each time point. Under a model that fits, the pseudo-residuals are independent standard normals."""
        return residuals.residuals(self.stored, series, backend)

    def check(self, series: Names = None, *, backend: str = "auto") -> pd.DataFrame:
        """A row for each series: whether its residuals and visits are as the model says, and if not, what to try."""
        return checks.check(self.stored, series, backend)

    def simulate(self, series: Names = None, *, count: int = 1, seed: int = 0) -> pd.DataFrame:
        """Replicates of the data from the posterior, with its times and covariates: a row for each at each time."""
        return simulating.simulate(self.stored, series, count, seed)

    def decode(
        self,
        data: Any,
        *,
        filtered: bool = False,
        probabilities: bool = False,
        follows: bool = False,
        k_plus: int | None = None,
        backend: str = "auto",
        **reading: Any,
    ) -> pd.DataFrame:
        """`states`, for new data, which is taken as by `score`. State −1 is any that the fitted data didn't visit."""
        asked = states.Asked(k_plus, filtered, probabilities, backend)
        return states.new_states(self.stored, self._new(data, reading, follows), asked)

    def forecast(
        self,
        steps: int,
        series: Names = None,
        *,
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
        covariates: Any = None,
        probabilities: bool = False,
        data: Any = None,
        follows: bool = False,
        backend: str = "auto",
    ) -> pd.DataFrame:
        """The predictive mean and quantiles, or each symbol's probability, for the steps after each sequence.

        `covariates` is a table or a file of their values at those steps, where the model has any. `probabilities` adds
        every regime's. With new `data`, which is taken as by `score`, the forecast is for the steps after that.
        """
        news = None if data is None else self._new(data, {}, follows)
        return forecast.forecast(self.stored, steps, series, news, quantiles, covariates, probabilities, backend)

    def to_xarray(self) -> Any:
        """The whole file, as a DataTree."""
        import xarray

        groups = {"/": xarray.Dataset(attrs=self.tree.attributes)}
        for name, group in self.tree.groups.items():
            groups[name] = xarray.Dataset({key: tuple(variable) for key, variable in group.items()})
        return xarray.DataTree.from_dict(groups)

    def save(self, path: Location) -> None:
        """Write a netCDF-4 file that ArviZ and xarray open. An earlier fit is replaced only once this one is whole."""
        write_trees([self.tree], check_output(path, "fit", self.tree))

    def _new(self, data: Any, reading: dict[str, Any], follows: bool, known: bool = True) -> list[new_data.New]:
        return new_data.pair_up(self.stored, new_data.read_new(self.stored, data, reading), follows, known)
