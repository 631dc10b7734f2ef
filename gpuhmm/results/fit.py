"""The object that `fit` and `load` return."""

import json
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.results.convergence import ASSESSMENT, has_converged
from gpuhmm.results.diagnostics import Diagnostics, probability_errors, shares_of
from gpuhmm.results.file import Tree, write_tree

NEAR_CUT = 0.9  # of k_max
MOST_NEAR_CUT = 0.01  # of the draws
FIGURES = ("rhat", "nested_rhat", "bulk_ess", "tail_ess")
LISTED = 5  # series named in a warning


class Fit:
    """The posterior of each series. `docs/results.md` describes the arrays."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def __repr__(self) -> str:
        chains, draws, series = self.posterior["k_plus"].shape
        model, family = self.config["model"]["kind"], self.config["emission"]["family"]
        return f"<Fit: {series:,} series, {model} model, {family} emissions, {chains:,} chains of {draws:,} draws>"

    @property
    def config(self) -> dict[str, dict[str, Any]]:
        return json.loads(self.tree.attributes["config"])

    @property
    def series(self) -> list[str]:
        return list(self.tree.groups["posterior"]["series"].values)

    @property
    def posterior(self) -> dict[str, np.ndarray]:
        """Each quantity's draws, as [chain, draw, series]."""
        return {name: values for name, (_, values) in self.tree.groups["posterior"].items() if values.ndim == 3}

    @property
    def failures(self) -> dict[str, str]:
        """Why each failed series failed."""
        reasons = self.tree.groups["constant_data"]["failure"].values
        return {name: reason for name, reason in zip(self.series, reasons, strict=True) if reason}

    @property
    def status(self) -> pd.Series:
        """For each series: converged, not converged or failed."""
        index = pd.Index(self.series, name="series")
        status = pd.Series(
            np.where(has_converged(self._convergence()), "converged", "not converged"), index, name="status"
        )
        return status.mask(index.isin(self.failures), "failed")

    def distribution(self, quantity: str = "k_plus") -> pd.DataFrame:
        """p(K+), or p(K) for "k": a row for each series, a column for each number of states."""
        draws = self._draws(quantity)
        return _by_count(shares_of(draws.reshape(len(draws), -1), draws.max() + 1), self.series, "series", quantity)

    def distribution_errors(self, series: Sequence[str] | None = None) -> pd.DataFrame:
        """The Monte Carlo error of each p(K+ = k)."""
        return _by_count(probability_errors(self._draws("k_plus", series)), series or self.series, "series", "k_plus")

    def chain_distributions(self, series: str) -> pd.DataFrame:
        """Each chain's p(K+), for one series."""
        [draws] = self._draws("k_plus", [series])
        return _by_count(shares_of(draws, draws.max() + 1), range(len(draws)), "chain", "k_plus")

    def summary(self) -> pd.DataFrame:
        """A row for each series. `docs/convergence.md` explains the columns."""
        table, figures = pd.DataFrame({"series": self.series}), self._convergence()
        for quantity in ("k_plus", "k"):
            shares = np.pad(self.distribution(quantity).to_numpy(), ((0, 0), (1, 0)))
            table[f"{quantity}_mode"] = pd.array(shares.argmax(axis=1), dtype="Int64")
            table[f"{quantity}_prob"] = shares.max(axis=1)
        table = table.assign(**{name: figures[name] for name in ASSESSMENT.names or ()}, near_k_max=self._near_k_max())
        table.loc[table["series"].isin(self.failures), table.columns[1:]] = np.nan
        failures = self.tree.groups["constant_data"]["failure"].values
        return table.assign(sweeps=figures["sweeps"], status=self.status.to_numpy(), failure=failures)

    def diagnostics(self, series: Sequence[str] | None = None) -> pd.DataFrame:
        """R-hat and effective sample sizes: a row for each series and each quantity that doesn't depend on labels."""
        failures, tables = self.failures, []
        names = [name for name in series or self.series if name not in failures]
        learned = [name for name in self.posterior if isinstance(self.config["model"].get(name), dict)]
        for quantity in ("k_plus", "log_likelihood", *learned) if names else ():
            found = Diagnostics(self._draws(quantity, names))
            figures = {name: getattr(found, name)() for name in FIGURES}
            tables.append(pd.DataFrame({"series": names, "quantity": quantity, **figures}))
        if not tables:
            return pd.DataFrame(columns=["series", "quantity", *FIGURES])
        return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)

    def warnings(self) -> list[str]:
        found = [f"Series {name!r} failed: {reason}." for name, reason in self.failures.items()]
        found[LISTED:] = [f"{len(found) - LISTED:,} more series failed."] if len(found) > LISTED else []
        if names := self._list(self.status.to_numpy() == "not converged"):
            fixed = {"warmup", "draws"} & set(self.config["run"])
            doubled = 2 * self._convergence()["sweeps"].max()
            longer = "leave out warmup and draws, to run until converged" if fixed else f"raise max_sweeps to {doubled}"
            found.append(f"Not converged: {names}. See gpuhmm diagnose; {longer}, or try a family that fits better.")
        if names := self._list(self._near_k_max() > MOST_NEAR_CUT):
            found.append(f"K comes near k_max, where its prior is cut, for {names}; raise k_max.")
        return found

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF-4 file that ArviZ and xarray open. An earlier file is replaced only once this one is whole."""
        write_tree(self.tree, path)

    def _draws(self, quantity: str, series: Sequence[str] | None = None) -> np.ndarray:
        """As [series, chain, draw]."""
        draws = self.posterior[quantity].transpose(2, 0, 1)
        return draws if series is None else draws[pd.Series(range(len(draws)), self.series).loc[list(series)]]

    def _convergence(self) -> Any:
        return {name: values for name, (_, values) in self.tree.groups["convergence"].items()}

    def _near_k_max(self) -> np.ndarray:
        k_max = self.config["model"].get("k_max", np.inf)
        cut = self.config["model"].get("k_prior", {}).get("uniform", np.inf) > k_max
        return (self.posterior["k"] > (NEAR_CUT * k_max if cut else np.inf)).mean(axis=(0, 1))

    def _list(self, chosen: np.ndarray) -> str:
        names = [repr(name) for name, listed in zip(self.series, chosen, strict=True) if listed]
        return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED:,} more series" if len(names) > LISTED else "")


def _by_count(values: np.ndarray, labels: Any, row_name: str, quantity: str) -> pd.DataFrame:
    """Leaves out the column for 0 states, which only a failed series has."""
    return pd.DataFrame(
        values[:, 1:], pd.Index(labels, name=row_name), pd.RangeIndex(1, values.shape[1], name=quantity)
    )
