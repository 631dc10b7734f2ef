"""A fit's answers as tables and arrays, which its plots and its report are drawn from."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers import counts, forecast, regimes, scoring, sensitivity, timeline
from gpuhmm.answers.source import Names, Source
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading
from gpuhmm.data.reading import read
from gpuhmm.errors import InputError
from gpuhmm.families import Auto
from gpuhmm.models import Model
from gpuhmm.models.model import Merged, Merging
from gpuhmm.results.diagnostics import probability_errors, shares_of
from gpuhmm.results.file import Tree, write_trees
from gpuhmm.results.outputs import check_output
from gpuhmm.storage import Location


class Tables:
    """The posterior of each series. `docs/answers.md` describes the tables, and `docs/results.md` the arrays.

    `series` is a name or several, and by default all. Answers are of regimes, at their likeliest number. `k_plus` asks
    for the sampler's states instead, from the draws that visit so many. Answers that draw paths do so on `backend`.
    """

    def __init__(self, tree: Tree, merging: Merging | None = None) -> None:
        self.tree, self._source = tree, Source(tree, merging)

    def with_regimes(self, regime_count: int | None = None, least_visit: float | None = None) -> Self:
        """The same draws, merged into this many regimes, or into ones that last this long at least."""
        if not isinstance(self.model, Merged):
            raise InputError(f"the {self.model.kind} model's states are never merged")
        return type(self)(self.tree, Merging(regime_count, least_visit).checked())

    def __repr__(self) -> str:
        kind, family = self.model.kind, self.model.emission.title
        return f"<Fit: {len(self.series):,} series, {kind} model, {family} emissions>"

    @property
    def config(self) -> dict[str, dict[str, Any]]:
        return json.loads(self.tree.attributes["config"])

    @property
    def model(self) -> Model:
        return self._source.model

    @property
    def series(self) -> list[str]:
        return list(self._source.names)

    @property
    def posterior(self) -> dict[str, np.ndarray]:
        """Each quantity's draws, as [chain, draw, series]."""
        return {name: values for name, values in self._source.values("posterior").items() if values.ndim == 3}

    @property
    def failures(self) -> dict[str, str]:
        """Why each failed series failed."""
        reasons = self._source.values("constant_data")["failure"]
        return {name: reason for name, reason in zip(self.series, reasons, strict=True) if reason}

    @property
    def status(self) -> pd.Series:
        """For each series: converged, not converged or failed."""
        return pd.Series(counts.status(self._source), pd.Index(self.series, name="series"), name="status")

    def summary(self, series: Names = None) -> pd.DataFrame:
        """A row for each series: its number of regimes, and whether to trust that."""
        return counts.summary(self._source, series)

    def distribution(self, quantity: str = "regimes") -> pd.DataFrame:
        """The probability of each number of regimes, or p(K+) for "k_plus" and p(K) for "k". It has a row for each
        series.
        """
        shares = self._source.shares(fields.choice("quantity", quantity, ("regimes", "k_plus", "k")))
        return counts.by_count(shares, self.series, "series", quantity)

    def distribution_errors(self, series: Names = None) -> pd.DataFrame:
        """The Monte Carlo error of each p(K+ = k)."""
        indices = self._source.indices(series)
        errors = probability_errors(counts.by_series(self._source, "k_plus", indices))
        return counts.by_count(errors, np.take(self.series, indices), "series", "k_plus")

    def chain_distributions(self, series: str) -> pd.DataFrame:
        """Each chain's p(K+), for one series."""
        [draws] = counts.by_series(self._source, "k_plus", self._source.indices(series))
        return counts.by_count(shares_of(draws, draws.max() + 1), range(len(draws)), "chain", "k_plus")

    def diagnostics(self, series: Names = None) -> pd.DataFrame:
        """R-hat and effective sample sizes: a row for each series and each quantity that doesn't depend on labels."""
        return counts.diagnostics(self._source, series)

    def warnings(self) -> list[str]:
        return counts.warnings(self._source)

    def sensitivity(self, series: Names = None, **priors: Any) -> pd.DataFrame:
        """p(K+) under another `k_prior`, or another prior on a learned `alpha`, `gamma` or `stickiness`."""
        return sensitivity.sensitivity(self._source, priors).iloc[self._source.indices(series)].reset_index(drop=True)

    def regimes(self, series: Names = None, *, k_plus: int | None = None, interval: float = 0.9) -> pd.DataFrame:
        """A row for each regime: the median and interval of its occupancy, dwell time, level, spread and parameters."""
        return regimes.regimes(self._source, series, k_plus, interval)

    def transitions(self, series: Names = None, *, k_plus: int | None = None, interval: float = 0.9) -> pd.DataFrame:
        """A row for each pair of regimes: the mean and interval of the move's probability."""
        return regimes.transitions(self._source, series, k_plus, interval)

    def relabelled(self, series: str | None = None, *, k_plus: int | None = None) -> Any:
        """One series' parameter draws with matched labels, as an xarray Dataset."""
        return regimes.relabelled(self._source, series, k_plus)

    def states(self, series: Names = None, *, k_plus: int | None = None, backend: str = "auto") -> pd.DataFrame:
        """A row for each time point: its likeliest regime, the chance of a change, and the mean level."""
        return timeline.own_states(self._source, series, k_plus, backend)

    def state_probabilities(
        self, series: str | None = None, *, k_plus: int | None = None, backend: str = "auto"
    ) -> Any:
        """Every regime's probability at each of one series' time points, as an xarray DataArray."""
        return timeline.state_probabilities(self._source, series, k_plus, backend)

    def cosegmentation(self, series: str | None = None, *, every: int = 1, backend: str = "auto") -> Any:
        """The probability that two time points share a regime, for every `every`th, as an xarray DataArray."""
        return timeline.cosegmentation(self._source, series, every, backend)

    def score(self, data: Any, *, backend: str = "auto", **reading: Any) -> pd.DataFrame:
        """The posterior predictive log-likelihood of new sequences, which by default are read as the fit's were."""
        return scoring.score(self._source, self._new(data, reading), backend)

    def decode(self, data: Any, *, k_plus: int | None = None, backend: str = "auto", **reading: Any) -> pd.DataFrame:
        """`states`, for new sequences. State −1 is any that the fitted data didn't visit."""
        return timeline.new_states(self._source, self._new(data, reading), k_plus, backend)

    def forecast(
        self,
        steps: int,
        series: Names = None,
        *,
        quantiles: Sequence[float] = (0.05, 0.5, 0.95),
        covariates: Any = None,
        backend: str = "auto",
    ) -> pd.DataFrame:
        """The predictive mean and quantiles, or each symbol's probability, for the steps after each sequence.

        `covariates` is a table or a file of their values at those steps, where the model has any.
        """
        return forecast.forecast(self._source, steps, series, quantiles, covariates, backend)

    def to_xarray(self) -> Any:
        """The whole file, as a DataTree."""
        import xarray

        groups = {
            name: xarray.Dataset({key: tuple(variable) for key, variable in group.items()})
            for name, group in self.tree.groups.items()
        }
        return xarray.DataTree.from_dict({"/": xarray.Dataset(attrs=self.tree.attributes), **groups})

    def to_arviz(self) -> Any:
        """What the installed ArviZ works on: InferenceData before version 1, and a DataTree from it on."""
        try:
            import arviz
        except ImportError:
            raise InputError("to_arviz needs ArviZ: pip install arviz") from None
        tree = self.to_xarray()
        return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree

    def save(self, path: Location) -> None:
        """Write a netCDF-4 file that ArviZ and xarray open. An earlier fit is replaced only once this one is whole."""
        write_trees([self.tree], check_output(path, "fit", self.tree))

    def _new(self, data: Any, reading: dict[str, Any]) -> list[tuple[Dataset, int]]:
        fitted, outline = self._source.reading, self._source.outline
        options = self.model.emission.reading(Reading(**fitted | reading, hints=tuple(fitted.keys() - reading)))
        options = replace(options, symbols=outline.symbols or (), value=reading.get("value", fitted["value"]))
        if isinstance(self.model.emission, Auto):
            kinds = {column: column in outline.text_columns for column in outline.columns}
            options = replace(
                options,
                symbolic=bool(outline.symbols),
                symbolic_columns=kinds if outline.symbols and len(kinds) > 1 else None,
            )
        return scoring.pair_up(self._source, read(data, options), "value" in reading)
