"""Tables: long, with a row for each time point of each series; or wide, with a column for each series."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data import cells, covariates, times
from gpuhmm.data.dataset import NO_SEQUENCE, NO_SERIES, Dataset, check_columns, ranges
from gpuhmm.data.decimals import DecimalMark
from gpuhmm.data.options import Reading, is_named, listed, plain
from gpuhmm.data.ordering import in_order
from gpuhmm.data.roles import of_other_columns
from gpuhmm.data.timestamps import TimeReader
from gpuhmm.errors import InputError


def from_frame(frame: pd.DataFrame, roles: Reading, clock: list[str], rows: np.ndarray, mark: DecimalMark) -> Dataset:
    """`resolve` gives `roles` and `clock`, the time's columns; `rows` are for messages."""
    check_columns(1 if roles.wide else len(roles.value))
    found = of_other_columns(frame, roles, clock)
    values, symbols, numeric = value_cells(frame[list(roles.value)], roles, rows, mark)
    given, notes = (
        covariates.from_table(frame[list(roles.covariate)], rows, roles, mark) if roles.covariate else (None, [])
    )
    when = TimeReader(rows, roles, mark, found).read(frame[clock]) if clock else None
    codes, names, counts, sequences = _owners(frame, roles, rows)
    (when, values, rows, covariate_values), lengths = in_order(
        [when, values, rows, given and given.values], codes, len(sequences)
    )
    dataset = Dataset(
        names=names,
        sequence_counts=counts,
        sequence_names=sequences,
        lengths=lengths,
        columns=[name.strip() for name in roles.value],
        values=values,
        times=ranges(0 * lengths, lengths) if when is None else when,
        rows=rows,
        symbols=symbols,
        reading=(replace(roles, value=()) if roles.wide else roles).options(),
        notes=tuple(notes),
        numeric=numeric,
        covariates=given and given._replace(values=covariate_values),
        conventions=found,
    )
    dataset = by_column(dataset) if roles.wide else dataset
    found.separator = mark.separator
    found.decimal = mark.settled(values)
    found.blank_rows = bool(np.isnan(dataset.values).all(axis=1).any())
    return times.fill_gaps(dataset) if clock and not roles.fitted else dataset


def rows_above_footer(frame: pd.DataFrame) -> int:
    """Count the rows above any totals and notes, which start with words unlike the rest of the first column."""
    size = len(frame)
    tail = frame.iloc[-30:]
    if frame.empty or tail.dtypes.iloc[0].kind not in "OU" or (tail.shape[1] == 1 and cells.are_symbols(tail)):
        return size
    firsts = list(map(plain, [frame.iat[0, 0], *tail.iloc[:, 0]]))
    shapes = [re.sub(r"\w+", "", first) for first in firsts]
    for back in range(1, len(tail)):
        first = firsts[-back]
        bare = not any(cells.SEEMS_A_NUMBER.match(str(cell)) for cell in tail.iloc[-back, 1:])
        worded = (" " if tail.shape[1] > 1 else ":") in first and not first[0].isdigit()
        noted = bare and worded and shapes[-back] != shapes[0]
        if firsts.count(first) == 1 and (noted or cells.TOTAL.fullmatch(first.rstrip(":"))):
            size = len(frame) - back
        elif tail.iloc[-back].notna().any():
            break
    return size


def value_cells(
    table: pd.DataFrame, reading: Reading, rows: np.ndarray, mark: DecimalMark
) -> tuple[np.ndarray, Any, tuple[str, ...]]:
    """The values as an array. If any columns are text, also their symbols, and the names of the numeric columns."""
    if reading.symbolic_columns is not None and not reading.wide:
        text = [name for name in table if _holds_symbols(table[name], reading.symbolic_columns)]
    else:
        text = list(table) if (cells.are_symbols(table) if reading.symbolic is None else reading.symbolic) else []
        if text[1:] and not reading.wide:
            raise InputError(
                f"symbols go in one value column, not in {listed(text)}, unless each is named as in --family "
                f"'{text[0]}=categorical'"
            )
    if not text:
        return cells.numbers(table, rows, mark), None, ()
    chosen = table.columns.isin(text)
    values = np.empty(table.shape)
    values[:, chosen], symbols = cells.symbols(table.loc[:, chosen])
    values[:, ~chosen] = cells.numbers(table.loc[:, ~chosen], rows, mark)
    return values, symbols, tuple(name.strip() for name in table.columns[~chosen])


def _holds_symbols(column: pd.Series, kinds: Mapping[str, bool]) -> bool:
    said = [kinds[key] for key in sorted(kinds, key="*".__eq__) if is_named(str(column.name), [key])]
    return said[0] if said else cells.are_symbols(column.to_frame())


def by_column(dataset: Dataset) -> Dataset:
    """Make each column a series. A sequence runs from its first value to its last, since the rest is padding."""
    names = list(map(cells.name_text, dataset.columns))
    count = len(names)
    order = sorted(range(count), key=lambda place: cells.natural(names[place]))
    names.sort(key=cells.natural)
    tiled: dict[str, Any] = {name: np.tile(getattr(dataset, name), count) for name in ("lengths", "times", "rows")}
    tiled |= {"sequence_counts": np.full(count, len(dataset.lengths)), "sequence_names": dataset.sequence_names * count}
    tiled["covariates"] = dataset.covariates and dataset.covariates.at(np.tile(np.arange(len(dataset.times)), count))
    dataset.conventions.wide_rows = int(dataset.lengths.max())
    values = dataset.values.T[order].reshape(-1, 1)
    return replace(dataset, names=names, columns=["value"], values=values, **tiled).unpadded(in_front=True)


def _owners(frame: pd.DataFrame, roles: Reading, rows: np.ndarray) -> tuple[Any, list[str], np.ndarray, list[str]]:
    """The number of each row's sequence, the series' names, their counts of sequences, and the sequences' names."""
    series = np.zeros(len(rows), np.int32)
    names = [NO_SERIES]
    if roles.series:
        series, names = cells.labels(frame[roles.series], rows, roles.fitted_series)
    if not roles.sequence:
        return series, names, np.ones(len(names), np.int64), [NO_SEQUENCE] * len(names)
    sequence, sequences = cells.labels(frame[roles.sequence], rows)
    codes, pairs = pd.factorize(series.astype(np.int64) * len(sequences) + sequence, sort=True)
    sequence_names = [sequences[code] for code in pairs % len(sequences)]
    return codes.astype(np.int32), names, np.bincount(pairs // len(sequences)), sequence_names
