"""Tables of the number of states, and of how far to trust them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.answers.formatting import LISTED, listed_series
from gpuhmm.backends.layout import FILTERED
from gpuhmm.batches.plan import cuts_in
from gpuhmm.inference.queries import Query
from gpuhmm.models import FiniteHMM
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.relabel import LEAST_CLEAN
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.results.convergence import OF_REGIMES, OF_STATES, failed_criteria, has_converged
from gpuhmm.results.diagnostics import Diagnostics

MOST_NEAR_CUT = 0.01  # of the draws
FIGURES = ("rhat", "nested_rhat", "bulk_ess", "tail_ess")


def status(stored: StoredFit) -> np.ndarray:
    figures: Any = stored.values("convergence")
    failed = stored.values("constant_data")["failure"] != ""
    return np.where(failed, "failed", np.where(has_converged(figures), "converged", "not converged"))


def summary(stored: StoredFit, series: Names) -> pd.DataFrame:
    indices = stored.indices(series)
    figures = stored.values("convergence")
    table = pd.DataFrame({"series": [stored.names[index] for index in indices]})
    for quantity in ("regimes", "k_plus", "k"):
        shares = stored.shares(quantity)[indices]
        heading = quantity if quantity == "regimes" else f"{quantity}_mode"
        counts = stored.reported_counts(shares) if quantity == "regimes" else shares.argmax(axis=1)
        table[heading] = pd.array(counts, dtype="Int64")
        table[f"{quantity}_prob"] = shares[np.arange(len(counts)), counts]
    rare, clean = zip(*map(stored.matching, indices), strict=True)
    table["rare_states"] = pd.array(rare, dtype="Int64")
    table["clean_share"] = clean
    for name in (*OF_STATES, *OF_REGIMES, "near_k_max"):
        if name in figures:
            table[name] = figures[name][indices]
    if isinstance(stored.model, FiniteHMM):
        table["bic"] = bic(stored, stored.model, indices)
    verdicts = status(stored)[indices]
    table.loc[verdicts == "failed", table.columns[1:]] = np.nan
    table["family"] = list(map(stored.family_title, indices))
    table["support"] = [(stored.tried(index) or {}).get(stored.family_title(index), np.nan) for index in indices]
    table["sweeps"] = figures["sweeps"][indices]
    table["status"] = verdicts
    table["failure"] = stored.values("constant_data")["failure"][indices]
    unconverged = zip(indices, verdicts == "not converged", strict=True)
    return table.assign(criterion=[_criteria(figures, index) if fails else "" for index, fails in unconverged])


def _criteria(figures: dict[str, np.ndarray], index: int) -> str:
    """The convergence criteria that one series fails."""
    return failed_criteria({name: values[index] for name, values in figures.items()})


def bic(stored: StoredFit, model: FiniteHMM, indices: list[int]) -> np.ndarray:
    """From the best log-likelihood among the draws, which is a little below the maximum."""
    best = stored.draws("log_likelihood").max(axis=(0, 1))
    for query, filtered in stored.infer(_cut_series(stored, indices), FILTERED, "auto"):
        index = query.given.context.place
        best[index] = np.fmax.reduce(filtered.log_likelihoods + query.given.offsets.sum(), initial=best[index])
    found = []
    for index in indices:
        emission = stored.emission(index)
        data = stored.data(index)
        slopes = stored.encoder(index).slopes
        count = emission.free_parameters(stored.priors(index), model.states)
        count += model.transitions.free_parameters(len(slopes.places) if slopes else 0)
        found.append(count * np.log(max(emission.observed(data).sum(), 1)) - 2 * best[index])
    return np.array(found)


def _cut_series(stored: StoredFit, indices: list[int]) -> Iterator[Query]:
    """Queries to filter long series again, since their stored likelihoods include the states where they were cut."""
    for index in indices:
        if cuts_in(stored.data(index).lengths).any() and (parameters := stored.parameters(index)):
            yield Query.at(stored.given(Case(stored.data(index), index, parameters)))


def by_series(stored: StoredFit, quantity: str, indices: Sequence[int]) -> np.ndarray:
    """[series, chain, draw]."""
    return stored.draws(quantity).transpose(2, 0, 1)[list(indices)]


def diagnostics(stored: StoredFit, series: Names) -> pd.DataFrame:
    verdicts = status(stored)
    indices = [index for index in stored.indices(series) if verdicts[index] != "failed"]
    if not indices:
        return pd.DataFrame(columns=["series", "quantity", *FIGURES])
    names = [stored.names[index] for index in indices]
    learned = [name for name, concentration in stored.model.concentrations.items() if concentration.learned]
    tables = []
    for quantity in ("k_plus", "log_likelihood", *learned):
        found = Diagnostics(by_series(stored, quantity, indices))
        figures = {name: getattr(found, name)() for name in FIGURES}
        tables.append(pd.DataFrame({"series": names, "quantity": quantity, **figures}))
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def warnings(stored: StoredFit) -> list[str]:
    figures = stored.values("convergence")
    reasons = stored.values("constant_data")["failure"]
    found = [f"Series {name!r} failed: {reason}." for name, reason in zip(stored.names, reasons, strict=True) if reason]
    found[LISTED:] = [f"{len(found) - LISTED:,} more series failed."] if len(found) > LISTED else []
    unconverged = status(stored) == "not converged"
    if names := _list(stored, unconverged):
        first = int(unconverged.argmax())
        doubled = max(2 * figures["sweeps"].max(), stored.settings.stages()[-1].draws[-1])
        longer = f"raise max_sweeps to {doubled}, which carries on from here"
        if stored.settings.fixed:
            longer = "leave out warmup and draws, to run until converged"
        found.append(
            f"Not converged: {names}. For {stored.names[first]!r}, {_criteria(figures, first)}. "
            f"See gpuhmm diagnose; {longer}, or try a family that fits better."
        )
    clean_shares = np.array([stored.matching(index)[1] for index in range(len(stored.names))])
    if names := _list(stored, clean_shares < LEAST_CLEAN):
        found.append(
            f"The regimes of {names} are hard to tell apart, so their labels mean little; fewer may be clearer."
        )
    if names := _list(stored, figures["near_k_max"] > MOST_NEAR_CUT):
        found.append(f"K comes near k_max, where its prior is cut, for {names}; raise k_max.")
    return found


def by_count(values: np.ndarray, labels: Any, row_name: str, quantity: str) -> pd.DataFrame:
    """Leaves out the column for 0 states, which only a failed series has."""
    counts = pd.RangeIndex(1, values.shape[1], name=quantity)
    return pd.DataFrame(values[:, 1:], pd.Index(labels, name=row_name), counts)


def _list(stored: StoredFit, chosen: np.ndarray) -> str:
    return listed_series(stored.names[index] for index in np.flatnonzero(chosen))
