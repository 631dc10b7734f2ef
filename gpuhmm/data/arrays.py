"""Arrays, and lists and dicts of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.dataset import Dataset, ranges
from gpuhmm.data.tables import value_cells
from gpuhmm.errors import InputError


def from_arrays(data: Any, symbolic: bool) -> Dataset:
    """An array is one series, [step] or [step, column]. A list or dict of arrays holds a series in each."""
    if isinstance(data, list | tuple) and any(np.ndim(item) for item in data[:1]):
        data = dict(enumerate(data))
    named = data if isinstance(data, Mapping) else {"series": data}
    names = [str(name) for name in named]
    if not names:
        raise InputError("the data holds no observations")
    if len(set(names)) < len(names):
        raise InputError(f"two series are named {max(names, key=names.count)!r}")
    tables = [_table(name, values) for name, values in zip(names, named.values(), strict=True)]
    widths = {table.shape[1] for table in tables}
    if len(widths) > 1:
        raise InputError(f"the series have different numbers of columns: {sorted(widths)}")
    width, lengths = widths.pop(), np.array([len(table) for table in tables])
    columns = ["value"] if width == 1 else [f"value_{index}" for index in range(width)]
    steps = ranges(0 * lengths, lengths)
    values, symbols = value_cells(pd.DataFrame(np.concatenate(tables), columns=columns), symbolic, steps)
    return Dataset(
        names, np.ones(len(names), np.int64), ["0"] * len(names), lengths, columns, values, steps, steps, symbols
    )


def read_text(path: Path) -> Dataset:
    """One series, whose symbols are the file's characters."""
    try:
        return from_arrays(np.array(list(path.read_text(encoding="utf-8-sig")), object), symbolic=True)
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"can't read {path} as UTF-8 text: {error}") from None


def _table(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise InputError(f"series {name!r} has rows of different lengths") from None
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"series {name!r} must be a non-empty array of [step] or [step, column], not of {array.shape}")
    if array.dtype.kind in "US":  # NumPy would spell a NaN among symbols as "nan"
        array = np.asanyarray(values, object)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(object if array.dtype == object else float), np.nan)
    return array.reshape(len(array), -1)
