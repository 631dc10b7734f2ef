"""Whatever a user gives, as a dataset."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.arrays import from_arrays
from gpuhmm.data.cells import MAX_SYMBOLS, name_text, natural
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.files import ENDINGS, name_and_ending, read_file
from gpuhmm.data.frames import from_pandas, from_xarray
from gpuhmm.data.options import Reading, listed, plain
from gpuhmm.errors import InputError
from gpuhmm.storage import locate, signature


def files_in(data: Any) -> list[Path]:
    """The files that a path, a folder or a list of those names; none if the data is anything else."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    named = all(
        hasattr(item, "is_file")
        or (isinstance(item, str) and (item is data or name_and_ending(Path(item))[1] in ENDINGS))
        for item in items
    )
    return [file for item in items for file in _within(locate(item))] if named else []


def read(data: Any, reading: Reading) -> Dataset:
    if paths := files_in(data):
        named = sorted(
            ((name_text(name_and_ending(path)[0]), path) for path in paths), key=lambda pair: natural(pair[0])
        )
        dataset = read_file(paths[0], reading) if len(paths) == 1 else _join(named, read_file, reading)
        return replace(dataset, sources=tuple(map(signature, paths)))
    if type(data).__module__.startswith("xarray"):
        return from_xarray(data, reading)
    if isinstance(table := data.to_pandas() if hasattr(data, "to_pandas") else data, pd.DataFrame | pd.Series):
        return from_pandas(table, reading)
    items = data if isinstance(data, Mapping) else dict(enumerate(data)) if isinstance(data, list) else {}
    if any(isinstance(item, pd.DataFrame | pd.Series) or hasattr(item, "dims") for item in items.values()):
        return _join([(str(name), item) for name, item in items.items()], read, reading)
    return from_arrays(data, reading)


def _within(path: Path) -> list[Path]:
    if path.suffix.lower() in ENDINGS or not path.is_dir():
        return [path]
    if not (
        found := [own for own in path.iterdir() if name_and_ending(own)[1] in ENDINGS and not own.name.startswith(".")]
    ):
        raise InputError(f"the folder {path} holds no data files")
    return found


def _join(named: list[tuple[str, Any]], read_one: Callable[[Any, Reading], Dataset], reading: Reading) -> Dataset:
    """An item that names no series is one, under its own name. One that is empty will fail alone."""
    parts: list[Dataset] = []
    empty = []
    for name, item in named:
        try:
            part = read_one(item, reading)
        except InputError as error:
            if not str(error).endswith(("no observations", "it is empty")):
                raise
            empty.append(name)
            continue
        reading = replace(reading, symbolic=part.symbols is not None)
        parts.append(
            _like(parts[0] if parts else part, replace(part, names=[name]) if part.names == ["series"] else part)
        )
    if not parts:
        raise InputError("the data holds no observations")
    one, first = np.ones(1, np.int64), parts[0]
    blank = {
        "sequence_counts": one,
        "sequence_names": ["0"],
        "lengths": one,
        "values": first.values[:1] * np.nan,
        "times": first.times[:1],
        "rows": one,
    }
    return _concatenate(parts + [replace(first, names=[name], **blank) for name in empty])  # type: ignore[arg-type]


def _like(first: Dataset, part: Dataset) -> Dataset:
    """With the first's columns, in its order."""
    wanted, own = (list(map(plain, dataset.columns)) for dataset in (first, part))
    if len(wanted) != len(own) or (len(own) > 1 and sorted(wanted) != sorted(own)):
        raise InputError(
            f"series {first.names[0]!r} has columns {listed(first.columns)}, "
            f"but {part.names[0]!r} has {listed(part.columns)}"
        )
    if (first.times.dtype.kind == "M") != (part.times.dtype.kind == "M"):
        raise InputError(f"of series {first.names[0]!r} and {part.names[0]!r}, only one has dates for its times")
    return replace(part, values=part.values[:, list(map(own.index, wanted))]) if len(own) > 1 else part


def _concatenate(parts: list[Dataset]) -> Dataset:
    if parts[0].symbols is not None:
        alphabet = sorted({symbol for part in parts for symbol in part.symbols or ()}, key=natural)
        if len(alphabet) > MAX_SYMBOLS:
            raise InputError(f"the data holds {len(alphabet):,} different symbols; the limit is {MAX_SYMBOLS:,}")
        parts = [part.in_alphabet(alphabet) for part in parts]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("sequence_counts", "lengths", "values", "times", "rows")
    }
    joined |= {name: [own for part in parts for own in getattr(part, name)] for name in ("names", "sequence_names")}
    steps = {part.time_step for part in parts}
    return replace(
        parts[0], **joined, time_step=steps.pop() if len(steps) == 1 else "time step different for each series"
    )
