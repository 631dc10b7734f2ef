"""Data in memory. Every kind of table becomes a DataFrame."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.arrays import as_array, from_arrays, has_lengths
from gpuhmm.data.cells import TOTAL
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.decimals import DecimalMark
from gpuhmm.data.joining import join
from gpuhmm.data.options import TIMES, Reading, listed, plain, storable
from gpuhmm.data.roles import resolve
from gpuhmm.data.tables import from_frame, rows_above_footer
from gpuhmm.data.timestamps import DATE
from gpuhmm.errors import InputError

COLUMN_DIMENSIONS = ("column", "feature", "channel", "variable")


def from_object(data: Any, reading: Reading) -> Dataset:
    """Tables include other libraries', records, and a dict of columns among which is the time."""
    if type(data).__module__.startswith("xarray"):
        return _from_xarray(data, reading)
    if isinstance(table := data.to_pandas() if hasattr(data, "to_pandas") else data, pd.DataFrame | pd.Series):
        return from_pandas(table, reading)
    records = isinstance(data, list) and data and isinstance(data[0], Mapping)
    if records or (isinstance(data, Mapping) and _are_columns(data, reading)):
        return from_pandas(pd.DataFrame(data), reading)
    items = data if isinstance(data, Mapping) else dict(enumerate(data)) if isinstance(data, list | tuple) else {}
    tables = any(isinstance(item, pd.DataFrame | pd.Series) or hasattr(item, "to_pandas") for item in items.values())
    if not tables or has_lengths(data):
        return from_arrays(data, reading)
    names = [item.name if isinstance(item, pd.Series) else None for item in items.values()]
    named = items is not data and len(set(names) - {None}) == len(names)
    pairs = zip(names if named else items, items.values(), strict=True)
    dataset = join(list(pairs), from_object, reading, chosen=named or items is data)
    dataset.conventions.by_position = dataset.conventions.named_by_files
    return dataset


def _are_columns(data: Mapping[Any, Any], reading: Reading) -> bool:
    timed: Any = reading.given("time", "value", "covariate", "known") or any(
        plain(name) in (*TIMES, "year") for name in data
    )
    timed = timed or (reading.value and set(map(plain, reading.value)) <= set(map(plain, data)))  # as a fit's were
    shapes = {as_array(*item).shape for item in data.items()} if timed and len(data) > 1 else set()
    return [len(shape) for shape in shapes] == [1]


def from_pandas(data: pd.DataFrame | pd.Series, reading: Reading) -> Dataset:
    """An index that holds dates, or has a name, counts as columns; and is the time, unless some column is."""
    names = data.columns if data.ndim == 2 else ["value" if data.name is None else data.name]
    names = [storable(" ".join(map(str, name)) if isinstance(name, tuple) else name) for name in names]
    frame = (data if data.ndim == 2 else data.to_frame("value")).set_axis(names, axis=1)
    if frame.index.dtype.kind == "O" and len(frame) > 1 and TOTAL.fullmatch(plain(frame.index[-1])):
        frame = frame.iloc[:-1].set_axis(frame.index[:-1].infer_objects()) if frame.index.is_unique else frame
    frame, index = frame.iloc[:size].infer_objects() if (size := rows_above_footer(frame)) < len(frame) else frame, None
    for place, name in enumerate(frame.index.names if len(frame) else ()):
        level = frame.index.get_level_values(place)
        dated = level.dtype.kind in "Mm" or isinstance(level, pd.PeriodIndex) or DATE.match(str(level[0]))
        if (dated or name is not None) and (name := "(index)" if name is None else storable(name)) not in frame:
            frame = frame.assign(**{name: level.array})
            index = name if dated or (frame.index.nlevels == 1 and level.dtype.kind in "iuf") else index
    mark = DecimalMark(reading.decimal, "", reading.fitted)
    return from_frame(frame, *resolve(frame, reading, index), np.arange(len(frame)), mark)


def _from_xarray(data: Any, reading: Reading) -> Dataset:
    """Variables are value columns. Each place along the dimensions that have no other role is a series."""
    if not hasattr(data, "data_vars"):
        across = next((name for name in data.dims if plain(name) in COLUMN_DIMENSIONS), None)
        data = data.assign_coords({across: data[across]}) if across else data.rename(data.name or "value")
        data, reading = data.to_dataset(across), replace(reading, value=reading.value or "*")
    variables = {str(name): name for name in data.data_vars}
    data = data[[variables[name] for name in reading.matching("value", list(variables)) or variables]]
    dimensions = {plain(name): name for name in data.dims}
    dated = [name for name, index in data.indexes.items() if isinstance(index, pd.DatetimeIndex)]
    wanted = [dimensions.get(plain(name)) for name in ([reading.time] if reading.time else ["t", "time", *dated])]
    time = next(filter(None, [*wanted, *(data.dims if len(dimensions) == 1 else ())]), None)
    if time is None:
        raise InputError(f"name the dimension that is time, with time=; the dimensions are {listed(list(dimensions))}")
    others = [name for name in data.dims if name != time and plain(name) != plain(reading.sequence or "sequence")]
    frame = data.reset_coords(drop=True).to_dataframe().reset_index()
    if others[1:]:
        labels = [frame.pop(name).astype(str) for name in others]
        frame["series"], others = labels[0].str.cat(labels[1:], sep="/"), ["series"]
    if time not in data.indexes:  # its steps are only places
        frame = frame.drop(columns=time)
    column = str(time) if time in data.indexes else None
    dataset = from_pandas(frame, replace(reading, time=column, series=str(others[0]) if others else None))
    return dataset.unpadded() if len(dimensions) > 1 else dataset
