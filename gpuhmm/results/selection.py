"""Some of the series of a result."""

import numpy as np

from gpuhmm.data.dataset import ends_of
from gpuhmm.ragged import parts_of
from gpuhmm.results.file import Tree, growing_axis
from gpuhmm.results.reading import FileGroups, in_memory, index_of
from gpuhmm.variables import Variable

VERIFIED = 1000  # series at a time


def take_series(tree: Tree, places: np.ndarray) -> Tree:
    sizes = _sizes(tree)
    if np.array_equal(places, np.arange(len(sizes["series"]))):
        return tree

    def take(variable: Variable) -> np.ndarray:
        dimensions, values = variable
        if (axis := growing_axis(variable)) is None:
            return values
        if dimensions[axis] == "series":
            return values.take(places, axis)
        if values.dtype.kind == "O":
            return values[parts_of(np.arange(len(values)), sizes[dimensions[axis]], places)]
        return parts_of(values, sizes[dimensions[axis]], places)

    return tree.mapped(take)


class Selections:
    """Runs of a tree's series. From a file, nothing else is read."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.ends = {name: ends_of(sizes) for name, sizes in _sizes(tree).items()}  # of the series, by dimension
        self.count = len(self.ends["series"]) - 1

    def between(self, start: int, stop: int) -> Tree:
        attributes, groups = self._tree
        spans = {name: slice(ends[start], ends[min(stop, self.count)]) for name, ends in self.ends.items()}
        if isinstance(groups, FileGroups):
            return Tree(attributes, groups.within(spans))
        return self._tree.mapped(lambda variable: variable.values[index_of(spans, variable.dimensions)])


def read_series(tree: Tree, places: np.ndarray) -> Tree:
    """Read the series at these places, which must be in order."""
    return take_series(in_memory(Selections(tree).between(places[0], places[-1] + 1)), places - places[0])


def verify(tree: Tree) -> None:
    """Read all of a file, a part at a time, so that any damage shows."""
    selections = Selections(tree)
    for start in range(0, selections.count, VERIFIED):
        in_memory(selections.between(start, start + VERIFIED))


def _sizes(tree: Tree) -> dict[str, np.ndarray]:
    """Each series' entries along each dimension that grows with the series."""
    layout = tree.groups["constant_data"]
    k = tree.groups["parameters"]["k"].values.astype(np.int64)
    sequences = layout["sequence_count"].values
    return {
        "series": np.ones(len(k), np.int64),
        "sequence": sequences,
        "step": np.diff(ends_of(layout["length"].values)[ends_of(sequences)]),
        "state": k.sum(axis=(1, 2)),
        "cell": (k**2).sum(axis=(1, 2)),
    }
