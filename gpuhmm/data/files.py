"""A file of data, read as its name's ending says."""

import re
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

import h5py
import numpy as np
import pandas as pd

from gpuhmm.data.cells import natural
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.delimited import first_lines, read_delimited
from gpuhmm.data.frames import from_object, from_pandas
from gpuhmm.data.joining import join
from gpuhmm.data.options import Reading, storable
from gpuhmm.errors import InputError
from gpuhmm.storage import local_copy

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
PARQUET = (".parquet", ".pq")
ENDINGS = (".csv", ".tsv", ".txt", ".dat", *PARQUET, ".npy", ".npz", ".h5", ".hdf5", ".nc")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
PART = re.compile(r"part[-.]\d.*\.parquet|\w+=.+")  # of one table, as Spark, Dask and Arrow name them


def name_and_ending(path: Path) -> tuple[str, str]:
    inner = Path(path.stem if path.suffix.lower() in COMPRESSED else path.name)
    return inner.stem, inner.suffix.lower()


def parts_of(path: Path) -> list[Path]:
    """The Parquet files of a folder that holds one table, in order; or none."""
    with suppress(Exception):  # whatever keeps a store from listing it is reported when it is read
        if path.is_dir() and (path.suffix in PARQUET or any(PART.fullmatch(part.name) for part in path.iterdir())):
            named = {part.relative_to(path).as_posix(): part for part in path.rglob("*.parquet")}
            return [named[name] for name in sorted(named, key=natural) if not re.search(r"(^|/)[._]", name)]
    return []


def is_data(path: Path, endings: tuple[str, ...]) -> bool:
    """Whether a folder's file is among its data, which hidden files and the results of fits are not."""
    if (ending := name_and_ending(path)[1]) in (".nc", ".h5", ".hdf5"):
        with suppress(OSError), path.open("rb") as raw, h5py.File(raw) as file:
            ending *= "posterior" not in file
    return ending in endings and path.name[0] not in ".~"


def read_file(path: Path, reading: Reading) -> Dataset:
    with nullcontext(path) if (parts := parts_of(path)) else local_copy(path) as local:
        try:
            if parts or name_and_ending(path)[1] in PARQUET:
                return from_pandas(pd.concat(_part(part, local) for part in parts or [local]), reading)
            return _read(local, name_and_ending(path)[1], reading)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except UnicodeError:
            advice = "save it as UTF-8, or give --encoding, such as cp1252 or utf-16"
            raise InputError(f"{path} is not {reading.encoding.removesuffix('-sig')} text; {advice}") from None
        except Exception as error:  # each format's library has its own
            raise InputError(f"can't read {path}: {' '.join(str(error).split())}") from None


def _part(path: Path, folder: Path) -> pd.DataFrame:
    """With a column for each folder such as site=north."""
    keys = re.findall(r"([^/]+)=([^/]*)/", path.relative_to(folder).as_posix())
    with local_copy(path) as local, local.open("rb") as file:
        return pd.read_parquet(file).assign(**{name: unquote(value) for name, value in keys})


def _read(path: Path, ending: str, reading: Reading) -> Dataset:
    if ending == ".npy":
        return from_object(np.load(path), reading)
    if ending in (".npz", ".h5", ".hdf5"):
        with np.load(path) if ending == ".npz" else h5py.File(path) as file:
            return _from_archive(file, reading)
    if ending == ".nc":
        import xarray

        return from_object(xarray.load_dataset(path), reading)
    if ending in SPREADSHEETS:
        sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False, engine="calamine")
        used = [(name, sheet) for name, sheet in sheets.items() if not sheet.empty]
        return _from_sheet(used[0][1], reading) if len(used) == 1 else join(used, _from_sheet, reading)
    if ending == ".txt" and _is_prose(path, reading):
        return from_object(np.array(list(path.read_text(reading.encoding)), object), replace(reading, symbolic=True))
    return read_delimited(path, reading)


def _from_sheet(sheet: pd.DataFrame, reading: Reading) -> Dataset:
    """Through CSV, as sheets have the same titles and notes."""
    with TemporaryDirectory() as folder:
        sheet.to_csv(path := Path(folder, "sheet.csv"), header=False, index=False)
        dataset = read_delimited(path, replace(reading, encoding="utf-8", decimal="."))
    options = dataset.reading | {"encoding": reading.encoding, "decimal": reading.decimal}  # and not the CSV's
    return replace(dataset, reading=options, conventions=replace(dataset.conventions, separator="", decimal=None))


def _is_prose(path: Path, reading: Reading) -> bool:
    """It is a table if columns are named, or numbers are wanted, or most lines have numbers and few words."""
    named = reading.wide or reading.series or reading.time or reading.value or reading.exclude
    if named or reading.symbolic is False or path.suffix.lower() != ".txt":
        return False
    lines = [line for line in first_lines(path, reading.encoding) if line.strip()]
    terse = [line for line in lines if "\t" in line or sum(word.isalpha() for word in line.split()) < 3]
    return bool(reading.symbolic) or 2 * sum(any(map(str.isdigit, line)) for line in terse) < len(lines)


def _from_archive(file: Any, reading: Reading) -> Dataset:
    """Each array is a series, unless there is only one, or they are hmmlearn's X and lengths."""
    names: list[str] = list(file)
    if isinstance(file, h5py.File):
        file.visit((names := []).append)
        names = [name for name in names if isinstance(file[name], h5py.Dataset)]
    excluded = reading.matching("exclude", names)
    names = [name for name in reading.matching("value", names) or names if name not in excluded]
    arrays, reading = {name: file[name][()] for name in names}, replace(reading, value=(), exclude=())
    if set(arrays) == {"X", "lengths"}:
        return from_object((arrays["X"], arrays["lengths"]), reading)
    dataset = from_object(arrays[names[0]] if len(arrays) == 1 else arrays, reading)
    return replace(dataset, names=[storable(names[0])]) if (dataset.names, names[1:]) == (["series"], []) else dataset
