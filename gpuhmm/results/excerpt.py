"""Some of the series of a result."""

from pathlib import Path

import numpy as np

from gpuhmm.backends.cpu.ragged import parts_of
from gpuhmm.data.dataset import ends_of
from gpuhmm.emissions.family import Variable
from gpuhmm.results.file import Tree, growing_axis, open_tree, read_tree


def take_series(tree: Tree, places: np.ndarray) -> Tree:
    sizes = _sizes(tree)
    if np.array_equal(places, np.arange(len(sizes["series"]))):
        return tree

    def take(variable: Variable) -> Variable:
        if (axis := growing_axis(variable)) is None:
            return variable
        values, dimension = variable.values, variable.dimensions[axis]
        if dimension == "series":
            return variable._replace(values=values.take(places, axis))
        if values.dtype.kind == "O":
            return variable._replace(values=values[parts_of(np.arange(len(values)), sizes[dimension], places)])
        return variable._replace(values=parts_of(values, sizes[dimension], places))

    groups = {name: {key: take(own) for key, own in group.items()} for name, group in tree.groups.items()}
    return Tree(tree.attributes, groups)


def read_series(path: Path, places: np.ndarray) -> Tree:
    """The places are in order. Only the part of the file from the first to the last is read."""
    ends = {
        name: ends_of(sizes)
        for name, sizes in _sizes(open_tree(path, dict.fromkeys(("state", "cell"), slice(0)))).items()
    }
    spans = {name: slice(own[places[0]], own[places[-1] + 1]) for name, own in ends.items()}
    return take_series(read_tree(path, spans), places - places[0])


def _sizes(tree: Tree) -> dict[str, np.ndarray]:
    """Each series' entries along each dimension that grows with the series."""
    layout, k = tree.groups["constant_data"], tree.groups["parameters"]["k"].values.astype(np.int64)
    sequences = layout["sequence_count"].values
    return {
        "series": np.ones(len(k), np.int64),
        "sequence": sequences,
        "step": np.diff(ends_of(layout["length"].values)[ends_of(sequences)]),
        "state": k.sum(axis=(1, 2)),
        "cell": (k**2).sum(axis=(1, 2)),
    }
