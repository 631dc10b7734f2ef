"""Long tables: a row for each time point."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpuhmm.data import cells, times
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.errors import InputError


@dataclass(frozen=True)
class Columns:
    """The columns that a user named. Case and surrounding spaces don't matter."""

    series: str | None = None
    sequence: str | None = None
    time: str | None = None
    values: Sequence[str] = ()

    def resolve(self, header: Sequence[str]) -> "Columns":
        series = _find(header, self.series) if self.series else _conventional(header, "series")
        sequence = _find(header, self.sequence) if self.sequence else _conventional(header, "sequence")
        time = _find(header, self.time) if self.time else _conventional(header, "t") or _conventional(header, "time")
        values = [_find(header, name) for name in self.values]
        if not values:
            values = [name for name in header if name not in (series, sequence, time)]
            if len(values) != 1:
                left = f"{len(values)} columns are left ({', '.join(values)})" if values else "no column is left"
                raise InputError(f"{left} for the values; name the columns with --value, --time and --series")
        if len(used := [name for name in (series, sequence, time, *values) if name]) > len(set(used)):
            raise InputError(f"column {max(used, key=used.count)!r} is given two roles")
        return Columns(series, sequence, time, values)


def _conventional(header: Sequence[str], name: str) -> str | None:
    matches = [column for column in header if column.strip().casefold() == name.strip().casefold()]
    if len(matches) > 1 and matches.count(name) != 1:
        raise InputError(f"more than one column is named {name!r}")
    return name if name in matches else next(iter(matches), None)


def _find(header: Sequence[str], name: str) -> str:
    if (found := _conventional(header, name)) is None:
        raise InputError(f"there is no column {name!r}; the columns are {', '.join(header)}")
    return found


def from_frame(frame: pd.DataFrame, columns: Columns, symbolic: bool, rows: np.ndarray | None = None) -> Dataset:
    frame = frame.rename(columns=str)
    roles = columns.resolve(list(frame.columns))
    if frame.empty:
        raise InputError("the data holds no observations")
    rows = np.arange(len(frame)) if rows is None else rows
    series, names = _labels(frame, roles.series, "series", rows)
    sequence, sequence_names = _labels(frame, roles.sequence, "0", rows)
    stamps = times.parse(frame[roles.time], rows) if roles.time else None
    pairs = series * len(sequence_names) + sequence
    order = np.argsort(pairs, kind="stable") if stamps is None else np.lexsort((stamps, pairs))
    pairs, lengths = np.unique(pairs[order], return_counts=True)
    counts = np.bincount(pairs // len(sequence_names))
    values, symbols = value_cells(frame[list(roles.values)], symbolic, rows)
    dataset = Dataset(
        names=names,
        sequence_counts=counts,
        sequence_names=[sequence_names[code] for code in pairs % len(sequence_names)],
        lengths=lengths,
        columns=[name.strip() for name in roles.values],
        values=values[order],
        times=np.arange(len(order)) - np.repeat(starts_of(lengths), lengths) if stamps is None else stamps[order],
        rows=rows[order],
        symbols=symbols,
    )
    return dataset if stamps is None else times.fill_gaps(dataset)


def value_cells(frame: pd.DataFrame, symbolic: bool, rows: np.ndarray) -> tuple[np.ndarray, list[str] | None]:
    if not symbolic:
        return np.column_stack([cells.numbers(column, rows) for _, column in frame.items()]), None
    if frame.shape[1] > 1:
        raise InputError("the categorical family takes one value column")
    codes, symbols = cells.symbols(frame.iloc[:, 0])
    return codes[:, None], symbols


def _labels(frame: pd.DataFrame, column: str | None, default: str, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Names as typed, less surrounding spaces, and in natural order, so that the order of the rows doesn't matter."""
    if column is None:
        return np.zeros(len(frame), np.int64), [default]
    codes, distinct = pd.factorize(frame[column])
    if (codes < 0).any():
        raise InputError(f"row {rows[np.argmin(codes)]}: column {column!r} is empty")
    typed = [unicodedata.normalize("NFC", str(name).strip()) for name in distinct]
    places = {name: place for place, name in enumerate(sorted(set(typed), key=_natural))}
    return np.array([places[name] for name in typed])[codes], list(places)


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name
