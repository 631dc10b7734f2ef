"""Tables in memory, which all become pandas', and xarray's objects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.cells import TOTAL
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import TIMES, Reading, listed, plain, storable
from gpuhmm.data.roles import resolve
from gpuhmm.data.stamps import DATE
from gpuhmm.data.tables import from_frame, rows_above_footer
from gpuhmm.errors import InputError

COLUMN_DIMENSIONS = ("column", "feature", "channel", "variable")


def as_table(data: Any, reading: Reading) -> pd.DataFrame | pd.Series | None:
    """Another library's table, a record array, a list of records, or a dict of columns among which is the time."""
    if isinstance(table := data.to_pandas() if hasattr(data, "to_pandas") else data, pd.DataFrame | pd.Series):
        return table
    if isinstance(data, Mapping):
        keyed = reading.given("time", "value") or any(plain(name) in TIMES for name in data)
        tabular = keyed and all(np.ndim(own) == 1 for own in data.values()) and len(set(map(len, data.values()))) == 1
        return pd.DataFrame(data) if tabular and len(data) > 1 else None
    records = isinstance(data, list) and data and isinstance(data[0], Mapping)
    return pd.DataFrame(data) if records or (isinstance(data, np.ndarray) and data.dtype.names) else None


def from_pandas(data: pd.DataFrame | pd.Series, reading: Reading) -> Dataset:
    """An index that holds dates, or has a name, counts as columns; and is the time, unless some column is."""
    frame = data.to_frame("value" if data.name is None else storable(data.name)) if data.ndim == 1 else data
    frame = frame.set_axis([storable(" ".join(map(str, n)) if isinstance(n, tuple) else n) for n in frame], axis=1)
    if frame.empty:
        raise InputError("the data holds no observations")
    if frame.index.dtype.kind == "O" and TOTAL.fullmatch(plain(frame.index[-1])) and frame.index.is_unique:
        frame = frame.iloc[:-1].set_axis(frame.index[:-1].infer_objects())
    frame, index = frame.iloc[: rows_above_footer(frame)].infer_objects(), None
    for place, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        dated = level.dtype.kind in "Mm" or isinstance(level, pd.PeriodIndex) or DATE.match(str(level[0]))
        if (dated or name is not None) and (name := "(index)" if name is None else storable(name)) not in frame:
            frame = frame.assign(**{name: level.array})
            index = name if dated or (frame.index.nlevels == 1 and level.dtype.kind in "iuf") else index
    dataset = from_frame(frame, *resolve(frame, reading, index), np.arange(len(frame)))
    named = data.ndim == 1 and data.name is not None and dataset.names == ["series"]
    return replace(dataset, names=[storable(data.name)]) if named else dataset


def from_xarray(data: Any, reading: Reading) -> Dataset:
    """Variables are value columns. Each place along the dimensions that have no other role is a series."""
    if not hasattr(data, "data_vars"):
        across = next((name for name in data.dims if plain(name) in COLUMN_DIMENSIONS), None)
        data = data.assign_coords({across: data[across]}) if across else data.rename(data.name or "value")
        data, reading = data.to_dataset(across), replace(reading, value=reading.value or "*")
    variables = {str(name): name for name in data.data_vars}
    data = data[[variables[name] for name in reading.matching("value", list(variables)) or variables]]
    dimensions = {plain(name): name for name in data.dims}
    dated = [name for name, own in data.indexes.items() if isinstance(own, pd.DatetimeIndex)]
    wanted = [dimensions.get(plain(name)) for name in ([reading.time] if reading.time else ["t", "time", *dated])]
    time = next(filter(None, [*wanted, *(data.dims if len(dimensions) == 1 else ())]), None)
    if time is None:
        raise InputError(f"name the dimension that is time, with time=; the dimensions are {listed(list(dimensions))}")
    others = [name for name in data.dims if name != time and plain(name) != plain(reading.sequence or "sequence")]
    frame = data.reset_coords(drop=True).to_dataframe().reset_index()
    if others[1:]:
        labels = [frame.pop(name).astype(str) for name in others]
        frame["series"] = labels[0].str.cat(labels[1:], sep="/")
    series = "series" if others[1:] else str(others[0]) if others else None
    dataset = from_pandas(frame, replace(reading, time=str(time), series=series))
    return dataset.unpadded() if len(dimensions) > 1 else dataset
