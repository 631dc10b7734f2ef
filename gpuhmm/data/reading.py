"""Read whatever a user gives as data, on disk or in memory, into a dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gpuhmm.data.cells import name_text, natural
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.files import ENDINGS, SPREADSHEETS, is_data, name_and_ending, parts_of, read_file
from gpuhmm.data.frames import from_object
from gpuhmm.data.joining import join
from gpuhmm.data.options import Reading
from gpuhmm.errors import InputError
from gpuhmm.storage import locate, signature


def files_in(data: Any) -> list[Path]:
    """The files that a path, a folder or a list of those names; none if the data is anything else."""
    return [file for path in _tables_in(data) for file in parts_of(path) or [path]]


def read(data: Any, reading: Reading) -> Dataset:
    if paths := _tables_in(data):
        named = [(name_text(name_and_ending(file)[0]), file) for file in paths]
        named.sort(key=lambda pair: natural(pair[0]))
        alone = len(paths) == 1 and not _names_a_series(named[0][0], reading)
        dataset = read_file(paths[0], reading) if alone else join(named, read_file, reading)
        return replace(dataset, sources=tuple(map(signature, files_in(paths))))
    dataset = from_object([data] if isinstance(data, pd.Series) and data.name is not None else data, reading)
    return replace(dataset, values=dataset.values.copy(), times=dataset.times.copy())  # the caller may edit the data


def _names_a_series(name: str, reading: Reading) -> bool:
    """Whether a lone file of new data gives its name to its series, as it can where the fit has several series."""
    several = len(reading.fitted_series) > 1
    return several and (name in reading.fitted_series or reading.updating)


def _tables_in(data: Any) -> list[Path]:
    """A lone string is always a path. In a list it needs a data file's ending, since it could be a symbol."""
    items = data if isinstance(data, list | tuple) else [data]
    for item in items:
        is_name = isinstance(item, str) and (item is data or name_and_ending(Path(item))[1] in ENDINGS + SPREADSHEETS)
        if not (is_name or hasattr(item, "is_file")):
            return []
    return [path for item in items for path in _within(locate(item))]


def _within(path: Path) -> list[Path]:
    """The path itself, or a folder's data files. Spreadsheets count only if the folder has no other data."""
    if path.suffix.lower() in ENDINGS or not path.is_dir() or parts_of(path):
        return [path]
    for endings in (ENDINGS, SPREADSHEETS):
        if found := [file for file in path.iterdir() if is_data(file, endings)]:
            return found
    raise InputError(f"the folder {path} holds no data files")
