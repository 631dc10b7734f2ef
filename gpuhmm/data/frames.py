"""pandas' and xarray's objects, as tables with a column for each role."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading, listed, plain
from gpuhmm.data.tables import from_frame
from gpuhmm.errors import InputError

COLUMN_DIMENSIONS = ("column", "feature", "channel", "variable")


def from_pandas(data: pd.DataFrame | pd.Series, reading: Reading) -> Dataset:
    """An index that holds dates, or has a name, counts as columns; and is the time, unless some column is."""
    frame = data.to_frame("value" if data.name is None else data.name) if isinstance(data, pd.Series) else data
    frame = frame.set_axis(
        [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame], axis=1
    )
    index = None
    for place, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        dated = isinstance(level, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)
        if (dated or name is not None) and (name := "(index)" if name is None else str(name)) not in frame:
            frame = frame.assign(**{name: level.array})
            index = name if dated or (frame.index.nlevels == 1 and level.dtype.kind in "iuf") else index
    return from_frame(frame, reading.resolve(list(frame.columns), index), resolved=True)


def from_xarray(data: Any, reading: Reading) -> Dataset:
    """Variables are value columns. Each place along the dimensions that have no other role is a series."""
    if not hasattr(data, "data_vars"):
        columns = next((name for name in data.dims if plain(name) in COLUMN_DIMENSIONS), None)
        data = (
            data.assign_coords({columns: data[columns]}).to_dataset(columns)
            if columns
            else data.to_dataset(name=data.name or "value")
        )
        reading = replace(reading, value=reading.value or "*")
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
    if len(others) > 1:
        frame["series"] = (
            frame.pop(others[0]).astype(str).str.cat([frame.pop(name).astype(str) for name in others[1:]], sep="/")
        )
    return from_frame(
        frame, replace(reading, time=str(time), series="series" if others[1:] else str(others[0]) if others else None)
    )
