"""A tree of labelled arrays, as one netCDF-4 file. `docs/results.md` describes its contents."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import h5py
import numpy as np

from gpuhmm.emissions.family import Variable
from gpuhmm.errors import InputError

FORMAT_VERSION = 1
TIME_UNITS = "microseconds since 1970-01-01"
NO_COORDINATE = "This is a netCDF dimension but not a netCDF variable."  # the format's own marker
COMPRESS_FROM = 4096  # entries

Group = dict[str, Variable]  # a variable named after its one dimension is that dimension's coordinate


class Tree(NamedTuple):
    attributes: dict[str, Any]
    groups: dict[str, Group]


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole and on disk."""
    target = Path(path)
    partial = target.with_name(f".{target.name}.{uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_tree(tree: Tree, path: str | PathLike[str]) -> None:
    with replacing(path) as partial, h5py.File(partial, "w", track_order=True) as file:
        file.attrs.update(tree.attributes)
        for name, variables in tree.groups.items():
            _write_group(file.create_group(name, track_order=True), variables)


def _write_group(group: h5py.Group, variables: Group) -> None:
    for name, (_, values) in variables.items():
        if values.dtype.kind in "OU":
            group.create_dataset(name, data=values.astype(object), dtype=h5py.string_dtype())
        elif values.dtype.kind == "M":
            group.create_dataset(name, data=values.astype(np.int64)).attrs["units"] = TIME_UNITS
        else:  # floats hardly compress
            packed = values.dtype.kind == "i" and values.size >= COMPRESS_FROM
            group.create_dataset(name, data=values, **({"compression": 1, "shuffle": True} if packed else {}))
    for name, (dimensions, values) in variables.items():
        for axis, dimension in enumerate(dimensions):
            if dimension not in group:
                size = values.shape[axis]
                group.create_dataset(dimension, (size,), "f4").make_scale(f"{NO_COORDINATE}{size:10d}")
            elif not group[dimension].is_scale:
                group[dimension].make_scale(dimension)
            if dimension != name:
                group[name].dims[axis].attach_scale(group[dimension])


def read_tree(path: str | PathLike[str]) -> Tree:
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    try:
        with h5py.File(path) as file:
            if (version := file.attrs.get("format_version")) is None:
                raise InputError(f"{path} is not a gpuhmm results file")
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}, from a newer gpuhmm; upgrade to open it")
            return Tree(dict(file.attrs), {name: _read_group(group) for name, group in file.items()})
    except OSError as error:
        raise InputError(f"{path} is not a whole gpuhmm results file ({error})") from None


def _read_group(group: h5py.Group) -> Group:
    variables = {}
    for name, stored in group.items():
        if stored.attrs.get("NAME", b"").startswith(NO_COORDINATE.encode()):
            continue
        values = stored.asstr()[...] if h5py.check_string_dtype(stored.dtype) else stored[...]
        dimensions = (name,) if stored.is_scale else tuple(axis[0].name.rsplit("/", 1)[1] for axis in stored.dims)
        variables[name] = Variable(dimensions, values.astype("datetime64[us]") if "units" in stored.attrs else values)
    return variables
