"""Some neighbouring series of a results file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuhmm.emissions.family import Variable
from gpuhmm.results.file import Tree, growing_axis, read_tree


class Excerpt(NamedTuple):
    path: Path
    start: int  # among the file's series
    stop: int

    def read(self) -> Tree:
        attributes, groups = read_tree(self.path)
        layout, k = groups["constant_data"], groups["parameters"]["k"].values.astype(np.int64)
        spans = {"series": slice(self.start, self.stop)}
        for inner, outer, counts in (
            ("sequence", "series", layout["sequence_count"].values),
            ("step", "sequence", layout["length"].values),
            ("state", "series", k.sum(axis=(1, 2))),
            ("cell", "series", (k**2).sum(axis=(1, 2))),
        ):
            spans[inner] = slice(counts[: spans[outer].start].sum(), counts[: spans[outer].stop].sum())
        return Tree(
            attributes,
            {name: {key: _within(own, spans) for key, own in group.items()} for name, group in groups.items()},
        )


def _within(variable: Variable, spans: dict[str, slice]) -> Variable:
    if (axis := growing_axis(variable)) is None:
        return variable
    return variable._replace(values=variable.values[(*[slice(None)] * axis, spans[variable.dimensions[axis]])])
