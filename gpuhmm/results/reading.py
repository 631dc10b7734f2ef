"""Read a results file of any release, as its parts are needed, and refuse one that is damaged."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gpuhmm.errors import DamagedError, InputError
from gpuhmm.migration.results import upgraded_attributes, upgraded_group
from gpuhmm.results import heaps
from gpuhmm.results.file import NO_COORDINATE, TIME_UNITS, Group, Tree
from gpuhmm.storage import Location, existing, local_copy
from gpuhmm.variables import Variable

HDF5 = b"\x89HDF"  # how its files start
CHUNK_CACHE = 4 << 20  # bytes for each variable, so that neighbouring series don't unpack a chunk again
Spans = Mapping[str, slice]  # by dimension


def index_of(spans: Spans, dimensions: tuple[str, ...]) -> tuple[slice, ...]:
    return tuple(spans.get(dimension, slice(None)) for dimension in dimensions)


def open_tree(location: Location) -> Tree:
    """Each variable is read when it is first used, from the file as it was on opening."""
    path = existing(location)
    with local_copy(path) as copy, noticing_damage(path, "is damaged, or is no gpuhmm results file"):
        with copy.open("rb") as raw:
            if not heaps.are_whole(raw):
                raise ValueError("its text has changed")
        file = h5py.File(copy, rdcc_nbytes=CHUNK_CACHE)  # an open file outlasts its name, so a copy can be removed
        attributes = {name: _decoded(value) for name, value in file.attrs.items()}
        attributes.pop("_NCProperties", None)  # which xarray adds
        return Tree(upgraded_attributes(attributes, path), FileGroups(file, path, {}, {}))


def read_tree(location: Location) -> Tree:
    return in_memory(open_tree(location))


def in_memory(tree: Tree) -> Tree:
    return Tree(tree.attributes, {name: dict(group) for name, group in tree.groups.items()})


@contextmanager
def noticing_damage(path: Path, verdict: str = "is damaged") -> Iterator[None]:
    """The libraries raise many types for bytes that make no sense. The system's own errors have a number, and pass."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError | MemoryError) or getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        raise DamagedError(f"{path} {verdict} ({error})") from None


class FileGroups(Mapping[str, Group]):
    """A file's groups, or the parts of them that lie within some spans."""

    def __init__(self, file: h5py.File, path: Path, spans: Spans, opened: dict[str, "_Catalogue"]) -> None:
        """`opened` is shared with the other parts of the file."""
        self._file = file
        self.path = path
        self.spans = spans
        self._opened = opened
        self._groups: dict[str, Any] = {}

    def within(self, spans: Spans) -> "FileGroups":
        return FileGroups(self._file, self.path, spans, self._opened)

    def __getitem__(self, name: str) -> Group:
        if name not in self._groups:
            with noticing_damage(self.path):
                if name not in self._opened:
                    self._opened[name] = _Catalogue(self._file[name])
                group = _FileGroup(self._opened[name], self.path, self.spans)
                self._groups[name] = upgraded_group(name, group, self)
        return self._groups[name]

    def __iter__(self) -> Iterator[str]:
        with noticing_damage(self.path):
            return iter(list(self._file))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ({name: dict(group) for name, group in self.items()},)


class _Catalogue:
    """A group's variables. Each is described once, as HDF5 is slow to say what its dimensions are."""

    def __init__(self, group: h5py.Group) -> None:
        bare = NO_COORDINATE.encode()
        members = {name: group[name] for name in group}  # `items` would hide the error from a damaged one
        self.datasets = {name: own for name, own in members.items() if not own.attrs.get("NAME", b"").startswith(bare)}
        self._described: dict[str, tuple[tuple[str, ...], h5py.Dataset, Any]] = {}

    def read(self, name: str, spans: Spans) -> Variable:
        if name not in self._described:
            dataset = self.datasets[name]
            dimensions = (name,) if dataset.is_scale else tuple(axis[0].name.rsplit("/", 1)[1] for axis in dataset.dims)
            readable = dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset
            self._described[name] = dimensions, readable, dataset.attrs.get("units")
        dimensions, readable, units = self._described[name]
        values = readable[index_of(spans, dimensions)]
        return Variable(dimensions, _dates(values, units) if units else values)


class _FileGroup(Mapping[str, Variable]):
    def __init__(self, catalogue: _Catalogue, path: Path, spans: Spans) -> None:
        self._catalogue = catalogue
        self._path = path
        self._spans = spans
        self._read: dict[str, Variable] = {}

    def __getitem__(self, name: str) -> Variable:
        if name not in self._read:
            if name not in self:
                raise KeyError(name)
            with noticing_damage(self._path):
                self._read[name] = self._catalogue.read(name, self._spans)
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self._catalogue.datasets

    def __iter__(self) -> Iterator[str]:
        return iter(self._catalogue.datasets)

    def __len__(self) -> int:
        return len(self._catalogue.datasets)


def _dates(values: np.ndarray, units: str | bytes) -> np.ndarray:
    """xarray chooses its own units when it saves a file again."""
    if units == TIME_UNITS:
        return values.astype("datetime64[us]")
    from xarray.coding.times import decode_cf_datetime

    return np.asarray(decode_cf_datetime(values, _decoded(units), "proleptic_gregorian"), "datetime64[us]")


def _decoded(attribute: Any) -> Any:
    return attribute.decode() if isinstance(attribute, bytes) else attribute
