"""Work on long columns, shared among the cores as their parsing is."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

PART_ROWS = 1_000_000  # a part's temporary arrays are then small enough to reuse the last one's memory


class Distinct:
    """The different values of a column with none missing, so that each is looked at once."""

    def __init__(self, cells: pd.Series) -> None:
        self._codes, distinct = zip(*in_parts(lambda _, rows: _factorize(cells.iloc[rows]), len(cells)), strict=True)
        places, self.values = _factorize(distinct[0].append(list(distinct[1:])) if distinct[1:] else distinct[0])
        self._places = np.split(places, np.cumsum([len(values) for values in distinct])[:-1])

    def spread(self, results: np.ndarray) -> np.ndarray:
        """Give each cell its value's result. The mode is "clip" because NumPy's bounds check goes through a buffer."""
        out = np.empty(sum(map(len, self._codes)), results.dtype)
        in_parts(lambda part, rows: results[self._places[part]].take(self._codes[part], 0, out[rows], "clip"), len(out))
        return out


def moved(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A copy of the values in which row i has gone to `places[i]`."""
    target = np.empty(values.shape, values.dtype)

    def move(_: int, rows: slice) -> None:
        for column in np.ndindex(values.shape[1:]):  # NumPy is far quicker with one axis
            target[:, *column][places[rows]] = values[rows, *column]

    in_parts(move, len(values))
    return target


def in_parts(function: Callable[[int, slice], Any], rows: int) -> list[Any]:
    """Call the function with each part's number and slice of rows, in threads if there are several parts."""
    if (count := rows // PART_ROWS) < 2:
        return [function(0, slice(rows))]
    parts = [slice(*bounds) for bounds in pairwise(rows * part // count for part in range(count + 1))]
    with ThreadPoolExecutor(pyarrow.cpu_count()) as pool:
        return list(pool.map(function, range(count), parts))


def _factorize(cells: pd.Series | pd.Index) -> tuple[np.ndarray, pd.Index]:
    codes, values = pd.Index(cells, cells.dtype, copy=False).factorize()
    return codes.astype(np.min_scalar_type(len(values))), values
