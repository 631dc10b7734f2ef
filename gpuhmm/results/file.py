"""A tree of labelled arrays, as one netCDF-4 file. `docs/results.md` describes its contents."""

import io
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from gpuhmm.emissions.family import Variable
from gpuhmm.errors import InputError
from gpuhmm.storage import Location, existing, is_remote, replacing

FORMAT_VERSION = 1
TIME_UNITS = "microseconds since 1970-01-01"
NO_COORDINATE = "This is a netCDF dimension but not a netCDF variable."  # the format's own marker
GROWING = ("series", "sequence", "step", "state", "cell")
CHUNK = 1 << 17  # entries

Group = dict[str, Variable]  # a variable named after its one dimension is that dimension's coordinate


class Tree(NamedTuple):
    attributes: dict[str, Any]
    groups: Mapping[str, Group]


def growing_axis(variable: Variable) -> int | None:
    """The axis along which more series would extend it."""
    return next((axis for axis, name in enumerate(variable.dimensions) if name in GROWING), None)


def blank(values: np.ndarray) -> float:
    """What a failed series has."""
    return np.nan if values.dtype.kind == "f" else 0


class _Patient(io.FileIO):
    """Raises a failed write only on leaving its context. HDF5 can crash if it sees one, as on a full disk."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.error:
            raise self.error


def write_trees(trees: Iterable[Tree], path: Location, folder: Path | None = None) -> None:
    """As one tree, with their series end to end. Only one is held at a time."""
    with (
        replacing(path, folder) as partial,
        _Patient(partial, "w+") as target,
        h5py.File(target, "w", track_order=True) as file,
    ):
        dimensions: dict[str, dict[str, tuple[str, ...]]] = {}
        for tree in trees:
            file.attrs.update(tree.attributes)
            for group, variables in tree.groups.items():
                stored = file[group] if group in file else file.create_group(group, track_order=True)
                dimensions[group] = {name: _append(stored, name, variable) for name, variable in variables.items()}
            if target.error:
                return
        for group, own in dimensions.items():
            _name_dimensions(file[group], own)


def _append(group: h5py.Group, name: str, variable: Variable) -> tuple[str, ...]:
    values, axis = variable.values, growing_axis(variable)
    values = values.astype(np.int64) if values.dtype.kind == "M" else values
    if name not in group:
        kind = h5py.string_dtype() if values.dtype.kind == "O" else values.dtype
        group.create_dataset(name, data=values, dtype=kind, **({} if axis is None else _growable(values, axis)))
        if variable.values.dtype.kind == "M":
            group[name].attrs["units"] = TIME_UNITS
    elif axis is not None and values.shape[axis]:
        start = group[name].shape[axis]
        group[name].resize(start + values.shape[axis], axis)
        group[name][(*[slice(None)] * axis, slice(start, None))] = values
    return variable.dimensions


def _growable(values: np.ndarray, axis: int) -> dict[str, Any]:
    chunks, room = [max(size, 1) for size in values.shape], CHUNK
    chunks[axis] = max(chunks[axis], 1 if values.ndim == 3 else 64)
    for place in sorted(range(values.ndim), key=lambda place: place == axis):
        chunks[place] = min(chunks[place], room)
        room //= chunks[place]
    limits = tuple(None if place == axis or not size else size for place, size in enumerate(values.shape))
    packing = {"compression": 1, "shuffle": True} if values.dtype.kind == "i" else {}  # floats hardly compress
    return {"chunks": tuple(chunks), "maxshape": limits, **packing}


def _name_dimensions(group: h5py.Group, variables: dict[str, tuple[str, ...]]) -> None:
    for name, dimensions in variables.items():
        for axis, dimension in enumerate(dimensions):
            if dimension not in group:
                size = group[name].shape[axis]
                group.create_dataset(dimension, (size,), "f4").make_scale(f"{NO_COORDINATE}{size:10d}")
            elif not group[dimension].is_scale:
                group[dimension].make_scale(dimension)
            if dimension != name:
                group[name].dims[axis].attach_scale(group[dimension])


def open_tree(location: Location, spans: Mapping[str, slice] | None = None) -> Tree:
    """Each group is read when it is first used, from the file as it was on opening, and within dimensions' `spans`."""
    path = existing(location)
    try:
        file = h5py.File(path.open("rb") if is_remote(path) else path)
    except OSError as error:
        raise InputError(f"{path} is not a whole gpuhmm results file ({error})") from None
    check_version(file.attrs.get("format_version"), path)
    return Tree(dict(file.attrs), _Groups(file, spans or {}))


def read_tree(location: Location, spans: Mapping[str, slice] | None = None) -> Tree:
    attributes, groups = open_tree(location, spans)
    return Tree(attributes, dict(groups))


def check_version(version: int | None, path: Path) -> None:
    if version is None:
        raise InputError(f"{path} is not a gpuhmm results file")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, from a newer gpuhmm; upgrade to open it")


class _Groups(Mapping[str, Group]):
    def __init__(self, file: h5py.File, spans: Mapping[str, slice]) -> None:
        self._file, self._spans = file, spans
        self._read: dict[str, Group] = {}

    def __getitem__(self, name: str) -> Group:
        if name not in self._read:
            self._read[name] = _read_group(self._file[name], self._spans)
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._file)

    def __len__(self) -> int:
        return len(self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _read_group(group: h5py.Group, spans: Mapping[str, slice]) -> Group:
    variables = {}
    for name, stored in group.items():
        if stored.attrs.get("NAME", b"").startswith(NO_COORDINATE.encode()):
            continue
        dimensions = (name,) if stored.is_scale else tuple(axis[0].name.rsplit("/", 1)[1] for axis in stored.dims)
        within = tuple(spans.get(dimension, slice(None)) for dimension in dimensions)
        values = stored.asstr()[within] if h5py.check_string_dtype(stored.dtype) else stored[within]
        variables[name] = Variable(dimensions, values.astype("datetime64[us]") if "units" in stored.attrs else values)
    return variables
