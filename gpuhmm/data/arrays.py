"""Arrays, and lists and dicts of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.conventions import Conventions
from gpuhmm.data.dataset import NO_SEQUENCE, Dataset, check_columns, ranges
from gpuhmm.data.decimals import DecimalMark
from gpuhmm.data.options import Reading, storable, value_names
from gpuhmm.data.tables import by_column, value_cells
from gpuhmm.errors import InputError


def from_arrays(data: Any, reading: Reading) -> Dataset:
    """An array is [step], [step, column] or [series, step, column]. A list or dict holds a series in each item."""
    if unusable := reading.given("sequence", "time", "value", "exclude", "covariate", "known"):
        raise InputError(f"{unusable.pop()} names a table's columns, but the data is an array")
    axis = reading.series if str(reading.series) in ("0", "1") or reading.given("series") else None
    reading = replace(reading, series=axis, sequence=None, time=None)  # and not a fitted table's columns
    if has_lengths(data):
        whole = from_arrays(as_array("series", data[0]), replace(reading, series=None, wide=False))
        lengths = as_array("series", data[1]).astype(np.int64)
        whole = replace(whole, sequence_counts=np.array([len(lengths)]), lengths=lengths)
        whole.conventions.by_position = True
        return replace(whole, sequence_names=list(map(str, range(len(lengths)))), times=ranges(0 * lengths, lengths))
    first = data[0] if isinstance(data, list | tuple) and data else None
    if np.iterable(first) and not isinstance(first, str) and getattr(first, "ndim", None) != 0:
        listed = _from_named(dict(enumerate(data)), replace(reading, wide=False, series=None))
        listed.conventions.by_position = len(listed.names) == len(data)  # an empty one shows that they are in line
        return listed
    if isinstance(data, Mapping):
        return _from_named(data, replace(reading, wide=False))
    axis = int(reading.series) if str(reading.series) in ("0", "1") else 1 if reading.wide else None
    if reading.given("series") and str(reading.series) != str(axis):
        raise InputError(f"for an array, series is the axis that they lie along, 0 or 1, not {reading.series!r}")
    if (array := as_array("series", data)).ndim == 3 or (array.ndim == 2 and axis == 0):
        return _from_named(dict(enumerate(np.moveaxis(array, axis or 0, 0))), replace(reading, wide=False)).unpadded()
    if array.ndim == 2 and axis == 1:
        wide = _from_named({"series": array}, replace(reading, wide=True))
        return by_column(replace(wide, columns=list(map(str, range(array.shape[1])))))
    return _from_named({"series": array}, reading)


def has_lengths(data: Any) -> bool:
    """Whether it is hmmlearn's (X, lengths)."""
    if not (isinstance(data, tuple) and len(data) == 2 and all(map(np.iterable, data))):
        return False
    values, lengths = (as_array("series", part) for part in data)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu":
        return False
    if not (fits := lengths.min(initial=1) > 0 and lengths.sum() == len(values)) and values.ndim == 2:
        raise InputError(f"the lengths must be positive and sum to the {len(values):,} rows, not {lengths.sum():,}")
    return bool(fits)


def _from_named(named: Mapping[Any, Any], reading: Reading) -> Dataset:
    if reading.updating:  # an empty array is a series with no new rows
        named = {name: values for name, values in named.items() if as_array(name, values).size}
    if not (names := list(map(storable, named))):
        raise InputError("the data holds no observations")
    tables = [_table(name, values) for name, values in zip(names, named.values(), strict=True)]
    if len(widths := {table.shape[1] for table in tables}) > 1:
        raise InputError(f"the series have different numbers of columns: {sorted(widths)}")
    width, lengths = widths.pop(), np.array([len(table) for table in tables])
    check_columns(1 if reading.wide else width)
    columns, steps, cells = value_names(width), ranges(0 * lengths, lengths), np.concatenate(tables)
    table = pd.DataFrame(cells, columns=columns, dtype=cells.dtype)
    values, symbols, numeric = value_cells(table, reading, steps, DecimalMark(reading.decimal, "", reading.fitted))
    return Dataset(
        names=names,
        sequence_counts=np.ones(len(names), np.int64),
        sequence_names=[NO_SEQUENCE] * len(names),
        lengths=lengths,
        columns=columns,
        values=values,
        times=steps,
        rows=steps,
        symbols=symbols,
        reading=reading.options(),
        numeric=numeric,
        conventions=Conventions(separator="", decimal=reading.decimal, blank_rows=True),
    )


def as_array(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asanyarray(values := values.get() if type(values).__module__.startswith("cupy") else values)
    except ValueError:
        raise InputError(f"series {name!r} has rows of different lengths") from None
    if array.dtype.kind in "US":  # NumPy would spell a NaN among symbols as "nan"
        array = np.asanyarray(array.astype(str) if array.dtype.kind == "S" else values, object)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(object if array.dtype == object else float), np.nan)
    return np.asarray(array, array.dtype.newbyteorder("="))


def _table(name: str, values: Any) -> np.ndarray:
    array = as_array(name, values)
    if array.ndim not in (1, 2) or array.dtype.names:
        raise InputError(f"series {name!r} must be an array of [step] or [step, column], not of {array.shape}")
    width = max(1, array.shape[1]) if array.ndim == 2 else 1
    return array.reshape(len(array), width) if array.size else np.full((1, width), np.nan)  # it will fail alone
