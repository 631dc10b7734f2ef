"""A file of data, read as its name's ending says."""

import lzma
import tarfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from gpuhmm.data.arrays import from_arrays
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.delimited import first_lines, read_delimited
from gpuhmm.data.frames import from_pandas, from_xarray
from gpuhmm.data.options import Reading
from gpuhmm.errors import InputError
from gpuhmm.storage import local_copy

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
ENDINGS = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".npy", ".npz", ".h5", ".hdf5", ".nc")
SPREADSHEETS = (".xlsx", ".xls", ".ods")
DAMAGED = (
    OSError,
    ValueError,
    EOFError,
    ImportError,
    LookupError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


def name_and_ending(path: Path) -> tuple[str, str]:
    inner = Path(path.stem if path.suffix.lower() in COMPRESSED else path.name)
    return inner.stem, inner.suffix.lower()


def read_file(path: Path, reading: Reading) -> Dataset:
    with local_copy(path) as local:
        try:
            return _read(local, name_and_ending(path)[1], reading)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except UnicodeError:
            encoding = reading.encoding.removesuffix("-sig")
            raise InputError(
                f"{path} is not {encoding} text; save it as UTF-8, or give --encoding, such as cp1252 or utf-16"
            ) from None
        except DAMAGED as error:
            raise InputError(f"can't read {path}: {' '.join(str(error).split())}") from None


def _read(path: Path, ending: str, reading: Reading) -> Dataset:
    if ending in (".parquet", ".pq"):
        return from_pandas(pd.read_parquet(path), reading)
    if ending == ".npy":
        return from_arrays(np.load(path), reading)
    if ending in (".npz", ".h5", ".hdf5"):
        with np.load(path) if ending == ".npz" else h5py.File(path) as file:
            return _from_archive(file, reading)
    if ending == ".nc":
        import xarray

        return from_xarray(xarray.load_dataset(path), reading)
    if ending in SPREADSHEETS:
        raise InputError("spreadsheets aren't read; save the sheet as CSV")
    if ending == ".txt" and _is_prose(path, reading):
        return from_arrays(np.array(list(path.read_text(reading.encoding)), object), replace(reading, symbolic=True))
    return read_delimited(path, reading)


def _is_prose(path: Path, reading: Reading) -> bool:
    """It is a table if columns are named, or numbers are wanted, or most lines have numbers and few words."""
    if (
        reading.symbolic is False
        or path.suffix.lower() != ".txt"
        or reading.wide
        or reading.series
        or reading.time
        or reading.value
        or reading.exclude
    ):
        return False
    lines = [line for line in first_lines(path, reading.encoding) if line.strip()]
    tabular = sum(
        any(map(str.isdigit, line)) and ("\t" in line or sum(word.isalpha() for word in line.split()) < 3)
        for line in lines
    )
    return bool(reading.symbolic) or 2 * tabular < len(lines)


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
        return from_arrays((arrays["X"], arrays["lengths"]), reading)
    if len(arrays) > 1 or not arrays:
        return from_arrays(arrays, reading)
    dataset = from_arrays(arrays[names[0]], reading)
    return replace(dataset, names=names) if dataset.names == ["series"] else dataset
