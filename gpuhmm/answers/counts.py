"""Tables of the number of states, and of how far to trust them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.answers.formatting import LEAST_CLEAN
from gpuhmm.answers.inferring import Case
from gpuhmm.answers.source import Names, Source
from gpuhmm.backends.layout import FILTERED
from gpuhmm.engine.sampling.plan import cuts_in
from gpuhmm.inference.queries import Query
from gpuhmm.models import FiniteHMM
from gpuhmm.results.convergence import ASSESSMENT, failed_criteria, has_converged
from gpuhmm.results.diagnostics import Diagnostics

MOST_NEAR_CUT = 0.01  # of the draws
FIGURES = ("rhat", "nested_rhat", "bulk_ess", "tail_ess")
LISTED = 5  # series named in a warning


def status(source: Source) -> np.ndarray:
    figures: Any = source.values("convergence")
    failed = source.values("constant_data")["failure"] != ""
    return np.where(failed, "failed", np.where(has_converged(figures), "converged", "not converged"))


def summary(source: Source, series: Names) -> pd.DataFrame:
    indices, figures = source.indices(series), source.values("convergence")
    table = pd.DataFrame({"series": [source.names[index] for index in indices]})
    for quantity in ("regimes", "k_plus", "k"):
        shares = source.shares(quantity)[indices]
        table[quantity if quantity == "regimes" else f"{quantity}_mode"] = pd.array(
            shares.argmax(axis=1), dtype="Int64"
        )
        table[f"{quantity}_prob"] = shares.max(axis=1)
    matches = list(map(source.matching, indices))
    table["rare_states"], table["clean_share"] = (
        pd.array([rare for rare, _ in matches], dtype="Int64"),
        [clean for _, clean in matches],
    )
    table = table.assign(
        **{name: figures[name][indices] for name in (*(ASSESSMENT.names or ()), "near_k_max") if name in figures}
    )
    if isinstance(source.model, FiniteHMM):
        table["bic"] = bic(source, source.model, indices)
    verdicts, failures = status(source)[indices], source.values("constant_data")["failure"][indices]
    table.loc[verdicts == "failed", table.columns[1:]] = np.nan
    families = [choice or source.model.emission.title for choice in source.choices[indices]]
    return table.assign(
        family=families,
        sweeps=figures["sweeps"][indices],
        status=verdicts,
        failure=failures,
        criterion=criteria(source, indices),
    )


def criteria(source: Source, indices: Sequence[int]) -> list[str]:
    """For each series that hasn't converged, the criteria that it fails."""
    figures, verdicts = source.values("convergence"), status(source)
    return [
        failed_criteria({name: values[index] for name, values in figures.items()})
        if verdicts[index] == "not converged"
        else ""
        for index in indices
    ]


def bic(source: Source, model: FiniteHMM, indices: list[int]) -> np.ndarray:
    """From the best log-likelihood among the draws, which is a little below the maximum."""
    best = source.draws("log_likelihood").max(axis=(0, 1))
    for query, filtered in source.infer(_cut_series(source, indices), FILTERED, "auto"):
        index = query.given.context.place
        best[index] = np.fmax.reduce(filtered.log_likelihoods + query.given.offsets.sum(), initial=best[index])
    found = []
    for index in indices:
        emission = source.emission(index)
        data = source.data(index)
        count = emission.free_parameters(source.priors(index), model.states) + model.free_moves(
            len(emission.drivers.places) if emission.drivers else 0
        )
        found.append(count * np.log(max(emission.observed(data).sum(), 1)) - 2 * best[index])
    return np.array(found)


def _cut_series(source: Source, indices: list[int]) -> Iterator[Query]:
    """Their stored likelihoods include the states at the cuts, so they are filtered again."""
    for index in indices:
        if cuts_in(source.data(index).lengths).any() and (parameters := source.parameters(index)):
            yield Query.at(source.given(Case(source.data(index), index, parameters)))


def by_series(source: Source, quantity: str, indices: Sequence[int]) -> np.ndarray:
    """[series, chain, draw]."""
    return source.draws(quantity).transpose(2, 0, 1)[list(indices)]


def diagnostics(source: Source, series: Names) -> pd.DataFrame:
    verdicts, tables = status(source), []
    indices = [index for index in source.indices(series) if verdicts[index] != "failed"]
    learned = [name for name, concentration in source.model.concentrations().items() if concentration.learned]
    for quantity in ("k_plus", "log_likelihood", *learned) if indices else ():
        found = Diagnostics(by_series(source, quantity, indices))
        figures = {name: getattr(found, name)() for name in FIGURES}
        tables.append(
            pd.DataFrame({"series": [source.names[index] for index in indices], "quantity": quantity, **figures})
        )
    if not tables:
        return pd.DataFrame(columns=["series", "quantity", *FIGURES])
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def warnings(source: Source) -> list[str]:
    figures, reasons = source.values("convergence"), source.values("constant_data")["failure"]
    found = [f"Series {name!r} failed: {reason}." for name, reason in zip(source.names, reasons, strict=True) if reason]
    found[LISTED:] = [f"{len(found) - LISTED:,} more series failed."] if len(found) > LISTED else []
    if names := _list(source, unconverged := status(source) == "not converged"):
        [why] = criteria(source, [first := int(unconverged.argmax())])
        fixed, doubled = source.settings.fixed, max(2 * figures["sweeps"].max(), source.settings.stages()[-1].draws[-1])
        longer = (
            "leave out warmup and draws, to run until converged"
            if fixed
            else f"raise max_sweeps to {doubled}, which carries on from here"
        )
        found.append(
            f"Not converged: {names}. For {source.names[first]!r}, {why}. See gpuhmm diagnose; {longer}, or try "
            f"a family that fits better."
        )
    if names := _list(
        source, np.array([source.matching(index)[1] < LEAST_CLEAN for index in range(len(source.names))])
    ):
        found.append(
            f"The regimes of {names} are hard to tell apart, so their labels mean little; fewer may be clearer."
        )
    if names := _list(source, figures["near_k_max"] > MOST_NEAR_CUT):
        found.append(f"K comes near k_max, where its prior is cut, for {names}; raise k_max.")
    return found


def by_count(values: np.ndarray, labels: Any, row_name: str, quantity: str) -> pd.DataFrame:
    """Leaves out the column for 0 states, which only a failed series has."""
    return pd.DataFrame(
        values[:, 1:], pd.Index(labels, name=row_name), pd.RangeIndex(1, values.shape[1], name=quantity)
    )


def _list(source: Source, chosen: np.ndarray) -> str:
    names = [repr(source.names[index]) for index in np.flatnonzero(chosen)]
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED:,} more series" if len(names) > LISTED else "")
