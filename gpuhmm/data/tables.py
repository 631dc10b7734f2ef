"""Tables: long, with a row for each time point of each series; or wide, with a column for each series."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuhmm.data import cells, stamps, times
from gpuhmm.data.dataset import Dataset, check_columns, ranges, starts_of
from gpuhmm.data.options import PERIODS, Reading, listed, plain
from gpuhmm.data.ordering import Columns, in_order
from gpuhmm.errors import InputError


class Owners(NamedTuple):
    codes: np.ndarray  # of each row's sequence, among all the series'
    names: list[str]
    sequence_counts: np.ndarray
    sequence_names: list[str]


def from_frame(
    frame: pd.DataFrame,
    reading: Reading,
    rows: np.ndarray | None = None,
    decimal_hint: str = ".",
    resolved: bool = False,
) -> Dataset:
    """`rows` are the rows' numbers in their file, and `resolved` says that `reading` names the columns exactly."""
    frame = frame.rename(columns=str)
    roles = reading if resolved else reading.resolve(list(frame.columns))
    if frame.empty:
        raise InputError("the data holds no observations")
    check_columns(1 if roles.wide else len(roles.value))
    rows = np.arange(len(frame)) if rows is None else rows
    values, symbols = value_cells(frame[list(roles.value)], roles, rows, decimal_hint)
    when = stamps.parse(frame[roles.time], rows, roles.date_format, roles.decimal, decimal_hint) if roles.time else None
    owners = _owners(frame, roles, rows)
    columns, lengths = in_order(Columns(values, rows, when), owners.codes, len(owners.sequence_names))
    dataset = Dataset(
        names=owners.names,
        sequence_counts=owners.sequence_counts,
        sequence_names=owners.sequence_names,
        lengths=lengths,
        columns=[name.strip() for name in roles.value],
        values=columns.values,
        times=ranges(0 * lengths, lengths) if columns.times is None else columns.times,
        rows=columns.rows,
        symbols=symbols,
        reading=(replace(roles, value=()) if roles.wide else roles).options(),
        notes=_unused_time(frame, roles) + _doubts("series", owners.names) + _doubts("symbols", symbols or []),
    )
    dataset = by_column(dataset) if roles.wide else dataset
    return dataset if when is None else times.fill_gaps(dataset)


def value_cells(
    table: pd.DataFrame, reading: Reading, rows: np.ndarray, hint: str = "."
) -> tuple[np.ndarray, list[str] | None]:
    if not (cells.are_symbols(table) if reading.symbolic is None else reading.symbolic):
        return cells.numbers(table, rows, reading.decimal, hint), None
    if table.shape[1] > 1 and not reading.wide:
        raise InputError(f"symbols go in one value column, not in {listed(list(table.columns))}")
    return cells.symbols(table)


def by_column(dataset: Dataset) -> Dataset:
    """One series' columns as series. Each sequence runs from its first value to its last, as the rest is padding."""
    names = list(map(cells.name_text, dataset.columns))
    order = sorted(range(len(names)), key=lambda place: cells.natural(names[place]))
    values, size, starts = dataset.values.T[order], len(dataset.values), starts_of(dataset.lengths)
    seen, steps = ~np.isnan(values), np.arange(size, dtype=np.int32)
    firsts, lasts = (
        np.minimum.reduceat(np.where(seen, steps, size), starts, 1),
        np.maximum.reduceat(np.where(seen, steps, -1), starts, 1),
    )
    kept = lasts >= 0
    empty = ~kept.any(axis=1)  # these keep one step, and will be reported
    kept[empty, 0], firsts[empty, 0], lasts[empty, 0] = True, 0, 0
    (owners, sequences), lengths = np.nonzero(kept), (lasts - firsts + 1)[kept].astype(np.int64)
    places = ranges(firsts[kept], lengths)
    return replace(
        dataset,
        names=[names[place] for place in order],
        sequence_counts=kept.sum(axis=1),
        sequence_names=[dataset.sequence_names[place] for place in sequences],
        lengths=lengths,
        columns=["value"],
        values=values.ravel()[np.repeat(owners * size, lengths) + places, None],
        times=dataset.times[places],
        rows=dataset.rows[places],
    )


def _owners(frame: pd.DataFrame, roles: Reading, rows: np.ndarray) -> Owners:
    series, names = (
        cells.labels(frame[roles.series], rows) if roles.series else (np.zeros(len(frame), np.int32), ["series"])
    )
    if not roles.sequence:
        return Owners(series, names, np.ones(len(names), np.int64), ["0"] * len(names))
    sequence, sequences = cells.labels(frame[roles.sequence], rows)
    codes, pairs = pd.factorize(series.astype(np.int64) * len(sequences) + sequence, sort=True)
    own = [sequences[code] for code in pairs % len(sequences)]
    return Owners(codes.astype(np.int32), names, np.bincount(pairs // len(sequences)), own)


def _unused_time(frame: pd.DataFrame, roles: Reading) -> tuple[str, ...]:
    used = {roles.series, roles.sequence, *roles.value, *roles.exclude}
    likely = [] if roles.time else [name for name in frame.columns if plain(name) in PERIODS and name not in used]
    return tuple(f"note that rows are taken in order, without --time {name}" for name in likely[:1])


def _doubts(kind: str, names: list[str]) -> tuple[str, ...]:
    """Names are taken as typed, but some are more likely slips."""
    forms = [plain(name).strip(".,;") for name in names]
    counts = Counter(forms)
    alike = [repr(name) for name, form in zip(names, forms, strict=True) if counts[form] > 1 and len(form) > 1]
    totals = [repr(name) for name, form in zip(names, forms, strict=True) if form in ("total", "grand total", "sum")]
    return (f"note that {listed(alike)} are different {kind}",) * bool(alike) + (
        f"note that {listed(totals)} is among the {kind}",
    ) * bool(totals)
