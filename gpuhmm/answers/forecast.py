"""What comes after each sequence, as a table."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.future_covariates import Future
from gpuhmm.answers.futures import Futures, Origin, endings, last_chances
from gpuhmm.answers.mixtures import Mixtures, has_mixtures
from gpuhmm.answers.new_data import New
from gpuhmm.answers.states import probability_columns
from gpuhmm.data import times
from gpuhmm.errors import InputError
from gpuhmm.posterior.inferring import Case, in_groups
from gpuhmm.posterior.new_members import learn_effects
from gpuhmm.posterior.stored_fit import Names, StoredFit

MAX_STEPS = 100_000
MAX_ROWS = 4_000_000


class _Ahead(NamedTuple):
    """One sequence's forecast."""

    key: tuple[str, str]  # its series and its own name
    timestamps: np.ndarray
    figures: np.ndarray  # the rows of the table
    chances: list[dict[Any, float]]  # of the regimes at each step, if they are wanted


def forecast(
    stored: StoredFit,
    steps: int,
    series: Names,
    news: list[New] | None,
    quantiles: Sequence[float],
    covariates: Any,
    probabilities: bool,
    backend: str,
) -> pd.DataFrame:
    """After the fitted sequences, or else after those of the new data."""
    fields.whole("steps", steps, 1, MAX_STEPS)
    levels = [fields.number("a quantile", level, 0.001, 0.999) for level in quantiles]
    labels = _labels(stored)
    count, cases = _cases(stored, series, news)
    if (rows := count * steps * len(labels)) > MAX_ROWS:
        raise InputError(
            f"a forecast of {count:,} sequences × {steps:,} steps × {len(labels):,} {labels.columns[-1]}s "
            f"has {rows:,} rows, and the limit is {MAX_ROWS:,}; ask for fewer steps or series"
        )
    future = Future(stored, covariates, steps)
    label_rows = labels.index.to_numpy()
    source, ends_of = (Mixtures, last_chances) if has_mixtures(stored) else (Futures, endings)

    def ahead(case: Case, ends: Iterator[np.ndarray]) -> Iterator[_Ahead]:
        shown = set((stored.chosen(case.place, series) if case.fitted else case.data).sequence_names)
        following = times.following(case.data, steps).reshape(-1, steps)
        origins = (
            Origin(sequence, ending, stamps, future.after(sequence))
            for sequence, ending, stamps in zip(case.data.sequences(), ends, following, strict=True)
            if sequence.sequence_names[0] in shown
        )
        for origin, figures, chances in source(stored, case).outlooks(origins, levels, probabilities):
            key = case.data.names[0], origin.sequence.sequence_names[0]
            yield _Ahead(key, origin.times, figures[:, label_rows].reshape(-1, len(levels) + 2), chances)

    found: list[_Ahead] = []
    for group in in_groups(cases):
        learn_effects(stored, group, backend)
        by_name = {case.data.names[0]: list(ahead(case, ends)) for case, ends in ends_of(stored, group, backend)}
        found += [one for case in group for one in by_name[case.data.names[0]]]
    if not found:
        raise InputError("no parameter draws are stored")
    chances = [step for one in found for step in one.chances]
    names = ["mean", *(f"q{100 * level:g}" for level in levels), "prob"]
    table = _table([one.key for one in found], labels, np.concatenate([one.timestamps for one in found]))
    table[names] = np.vstack([one.figures for one in found])
    regime_names = dict.fromkeys(name for step in chances for name in step)
    regimes = {name: np.repeat([step.get(name, 0) for step in chances], len(labels)) for name in regime_names}
    numbers = len(stored.outline.text_columns) < len(stored.columns)
    table = table.drop(columns=names[:-1] * (not numbers) + ["prob"] * ("symbol" not in labels))
    return table.assign(**probability_columns(regimes, np.ones(len(table), bool)))


def _cases(stored: StoredFit, series: Names, news: list[New] | None) -> tuple[int, Iterator[Case]]:
    """The number of sequences to forecast, and the cases that hold them."""
    if news is None:
        indices = stored.indices(series)
        if stored.members:
            return len(stored.chosen(0, series).lengths), stored.own_cases(indices)
        return int(stored.values("constant_data")["sequence_count"][indices].sum()), stored.own_cases(indices)
    wanted = [new for new in news if new.place is not None]
    if series is not None:
        wanted = [new for new in wanted if new.data.names[0] in np.ravel(series).astype(str)]
    return sum(len(new.data.lengths) for new in wanted), (new.case(stored)[0] for new in wanted)


def _labels(stored: StoredFit) -> pd.DataFrame:
    """A row for each column of numbers, and for each symbol of a column of text. The index counts all of either."""
    text = stored.outline.text_columns
    symbols = stored.outline.symbols or []
    if not text:
        return pd.DataFrame({"column": stored.columns})
    if len(stored.columns) == 1:
        return pd.DataFrame({"symbol": symbols}, 1 + np.arange(len(symbols)))
    possible = (stored.values("resolved_priors")["possible"] > 0).any(axis=0)
    rows = [*product(stored.columns, [None]), *product(stored.columns, symbols)]
    table = pd.DataFrame(rows, columns=["column", "symbol"])
    return table[np.append(~np.isin(stored.columns, text), possible)]


def _table(keys: list[tuple[str, str]], labels: pd.DataFrame, timestamps: np.ndarray) -> pd.DataFrame:
    steps = len(timestamps) // len(keys)
    table = pd.DataFrame(keys, columns=["series", "sequence"])
    table = table.iloc[np.repeat(np.arange(len(keys)), steps * len(labels))].reset_index(drop=True)
    table["step"] = np.tile(np.repeat(np.arange(1, steps + 1), len(labels)), len(keys))
    table["time"] = np.repeat(timestamps, len(labels))
    return table.join(labels.iloc[np.tile(np.arange(len(labels)), len(timestamps))].reset_index(drop=True))
