"""The object that `fit` and `load` return."""

import json
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.results.file import Tree, write_tree

NEAR_CUT = 0.9  # of k_max
MOST_NEAR_CUT = 0.01  # of the draws
MOST_CHAIN_GAP = 0.1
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

    def distribution(self, quantity: str = "k_plus") -> pd.DataFrame:
        """p(K+), or p(K) for "k": a row for each series, a column for each number of states."""
        draws = self.posterior[quantity]
        shares = _shares(draws.reshape(-1, draws.shape[2]), draws.max() + 1)[:, 1:]
        return pd.DataFrame(
            shares, pd.Index(self.series, name="series"), pd.RangeIndex(1, draws.max() + 1, name=quantity)
        )

    def summary(self) -> pd.DataFrame:
        """A row for each series. `chain_gap` is the furthest that a chain's p(K+) is from the pooled one."""
        table = pd.DataFrame({"series": self.series})
        failed = table["series"].isin(self.failures)
        for quantity in ("k_plus", "k"):
            shares = self.distribution(quantity).reindex(
                columns=range(self.posterior[quantity].max() + 1), fill_value=0
            )
            table[f"{quantity}_mode"] = pd.array(shares.to_numpy().argmax(axis=1), dtype="Int64")
            table[f"{quantity}_prob"] = shares.to_numpy().max(axis=1)
        table["chain_gap"] = self._chain_gaps()
        table.loc[failed, table.columns[1:]] = np.nan
        table["failure"] = self.tree.groups["constant_data"]["failure"].values
        return table

    def warnings(self) -> list[str]:
        found = [f"Series {name!r} failed: {reason}." for name, reason in self.failures.items()]
        found[LISTED:] = [f"{len(found) - LISTED:,} more series failed."] if len(found) > LISTED else []
        if names := self._list(self._chain_gaps() > MOST_CHAIN_GAP):
            found.append(f"The chains disagree about the number of states for {names}; run longer (warmup, draws).")
        k_max = self.config["model"].get("k_max", np.inf)
        cut = self.config["model"].get("k_prior", {}).get("uniform", np.inf) > k_max
        if cut and (names := self._list((self.posterior["k"] > NEAR_CUT * k_max).mean(axis=(0, 1)) > MOST_NEAR_CUT)):
            found.append(f"K comes near k_max = {k_max}, where its prior is cut, for {names}; raise k_max.")
        return found

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF-4 file that ArviZ and xarray open. An earlier file is replaced only once this one is whole."""
        write_tree(self.tree, path)

    def _chain_gaps(self) -> np.ndarray:
        draws = self.posterior["k_plus"]
        shares = _shares(draws.transpose(1, 0, 2).reshape(draws.shape[1], -1), draws.max() + 1)
        shares = shares.reshape(draws.shape[0], draws.shape[2], -1)
        return 0.5 * np.abs(shares - shares.mean(axis=0)).sum(axis=2).max(axis=0)

    def _list(self, chosen: np.ndarray) -> str:
        names = [repr(name) for name, listed in zip(self.series, chosen, strict=True) if listed]
        return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED:,} more series" if len(names) > LISTED else "")


def _shares(draws: np.ndarray, size: int) -> np.ndarray:
    """[draw, column] counts below `size` to each column's share of each count."""
    cells = draws + np.arange(draws.shape[1]) * int(size)
    return np.bincount(cells.ravel(), minlength=draws.shape[1] * int(size)).reshape(-1, size) / len(draws)
