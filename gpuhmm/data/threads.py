"""Work on long columns, shared among the cores as their parsing is."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

PART_ROWS = 1_000_000  # a part's temporary arrays are then small enough to reuse the last one's memory


class Distinct:
    """The different values of a column with none missing, so that each is looked at once."""

    def __init__(self, cells: pd.Series) -> None:
        self._parts = _parts(len(cells), len(cells))
        self._codes, own = zip(*_each(lambda rows: _factorize(cells.iloc[rows]), self._parts), strict=True)
        places, self.values = _factorize(own[0].append(list(own[1:])) if own[1:] else own[0])
        self._places = np.split(places, np.cumsum([len(values) for values in own])[:-1])

    def spread(self, results: np.ndarray) -> np.ndarray:
        """From a result for each value, one for each cell."""
        target = np.empty(self._parts[-1].stop, results.dtype)

        def spread(part: int) -> None:  # to check the codes, NumPy would go through a buffer
            results[self._places[part]].take(self._codes[part], out=target[self._parts[part]], mode="clip")

        _each(spread, range(len(self._parts)))
        return target


def any_starts_with(cells: pd.Series, prefix: str) -> bool:
    text = pyarrow.array(cells.astype("string[pyarrow]"))
    return any(in_parts(lambda rows: compute.any(compute.starts_with(text[rows], prefix)).as_py(), len(text)))


def moved(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """With each row at its place."""
    target = np.empty(values.shape, values.dtype)

    def move(rows: slice) -> None:
        for column in np.ndindex(values.shape[1:]):  # NumPy is far quicker with one axis
            target[:, *column][places[rows]] = values[rows, *column]

    in_parts(move, len(values))
    return target


def in_parts(function: Callable[[slice], Any], items: int, rows: int = 0) -> list[Any]:
    """Its results for slices of the items. These are rows, or else have so many `rows` in all."""
    return _each(function, _parts(items, rows or items))


def _parts(items: int, rows: int) -> list[slice]:
    count = max(1, min(items, rows // PART_ROWS))
    return [slice(*bounds) for bounds in pairwise(items * part // count for part in range(count + 1))]


def _each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    if len(items) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(pyarrow.cpu_count()) as pool:
        return list(pool.map(function, items))


def _factorize(cells: pd.Series | pd.Index) -> tuple[np.ndarray, pd.Index]:
    codes, values = pd.factorize(cells)
    return codes.astype(np.min_scalar_type(len(values))), values
