"""A tree of labelled arrays, and writing it as one netCDF-4 file. `docs/results.md` describes its contents."""

import io
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from gpuhmm.results import heaps
from gpuhmm.storage import Location, replacing
from gpuhmm.variables import Variable

TIME_UNITS = "microseconds since 1970-01-01"
NO_COORDINATE = "This is a netCDF dimension but not a netCDF variable."  # the format's own marker
GROWING = ("series", "sequence", "step", "state", "cell")
CHUNK = 1 << 17  # entries
LIBRARY = ("v110", "v110")  # from this version on, HDF5 has checksums on all its own structures but the heaps

Group = dict[str, Variable]  # a variable named after its one dimension is that dimension's coordinate


class Tree(NamedTuple):
    attributes: dict[str, Any]
    groups: Mapping[str, Group]

    def mapped(self, change: Callable[[Variable], np.ndarray]) -> "Tree":
        """A tree in memory, in which each variable has the values that `change` gives for it."""
        groups = {}
        for name, group in self.groups.items():
            groups[name] = {key: variable._replace(values=change(variable)) for key, variable in group.items()}
        return Tree(self.attributes, groups)

    def with_variables(self, name: str, variables: Group) -> "Tree":
        """A tree in memory, with these variables put in one group."""
        groups = {key: dict(group) for key, group in self.groups.items()}
        groups[name] |= variables
        return Tree(self.attributes, groups)


def growing_axis(variable: Variable) -> int | None:
    """The axis along which more series would extend it."""
    return next((axis for axis, name in enumerate(variable.dimensions) if name in GROWING), None)


def blank(values: np.ndarray) -> float:
    """The value that fills a failed series' part of this array."""
    return np.nan if values.dtype.kind == "f" else 0


class _ErrorDeferringFile(io.FileIO):
    """HDF5 can crash if it sees a failed write, so that is raised only on exit. Otherwise exit adds the checksums."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.error: OSError | None = None
        self._heaps: set[int] = set()

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        if whole[: len(heaps.HEAP)] == heaps.HEAP:
            self._heaps.add(self.tell())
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

    def __exit__(self, raised: object, *_: object) -> None:
        if not (raised or self.error):
            heaps.append_checksums(self, self._heaps)
        self.close()
        if self.error:
            raise self.error


def write_trees(trees: Iterable[Tree], path: Location, folder: Path | None = None) -> None:
    """Write the trees as one, with their series end to end. Only one is held in memory at a time."""
    with (
        replacing(path, folder) as partial,
        _ErrorDeferringFile(partial) as target,
        h5py.File(target, "w", track_order=True, libver=LIBRARY) as file,
    ):
        dimensions: dict[str, dict[str, tuple[str, ...]]] = {}
        for tree in trees:
            file.attrs.update(tree.attributes)
            for group, variables in tree.groups.items():
                stored = file[group] if group in file else file.create_group(group, track_order=True)
                dimensions[group] = {name: _append(stored, name, variable) for name, variable in variables.items()}
            if target.error:
                return
        for group, names in dimensions.items():
            _name_dimensions(file[group], names)


def _append(group: h5py.Group, name: str, variable: Variable) -> tuple[str, ...]:
    axis = growing_axis(variable)
    is_time = variable.values.dtype.kind == "M"
    values = variable.values.astype(np.int64) if is_time else variable.values
    if name not in group:
        kind = h5py.string_dtype() if values.dtype.kind == "O" else values.dtype
        group.create_dataset(name, data=values, dtype=kind, **_storage(values, axis))
        if is_time:
            group[name].attrs["units"] = TIME_UNITS
    elif axis is not None and values.shape[axis]:
        start = group[name].shape[axis]
        group[name].resize(start + values.shape[axis], axis)
        group[name][(*[slice(None)] * axis, slice(start, None))] = values
    return variable.dimensions


def _storage(values: np.ndarray, axis: int | None) -> dict[str, Any]:
    """Every chunk is a zlib stream, for its checksum: HDF5's own passes a chunk of zeros. Floats hardly compress."""
    chunks = [max(size, 1) for size in values.shape]
    room = CHUNK
    if axis is not None:
        chunks[axis] = max(chunks[axis], 1 if values.ndim == 3 else 64)
    for place in sorted(range(values.ndim), key=lambda place: place == axis):
        chunks[place] = min(chunks[place], room)
        room //= chunks[place]
    limits = tuple(None if place == axis or not size else size for place, size in enumerate(values.shape))
    whole = values.dtype.kind == "i"
    compression = {"compression": "gzip", "compression_opts": int(whole), "shuffle": whole}
    return {"chunks": tuple(chunks), "maxshape": limits} | compression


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
