"""Put a table's rows in order of sequence and then of time, by counting sorts, whose cost is linear."""

from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.compiling import compiled
from gpuhmm.data.threads import Distinct, moved
from gpuhmm.data.timestamps import as_numbers


def in_order(columns: list[Any], owners: np.ndarray, sequences: int) -> tuple[list[Any], np.ndarray]:
    """The first column is the time, or None, and `owners` numbers each row's sequence. Returns their lengths too."""
    if columns[0] is not None and not _is_chronological(times := as_numbers(columns[0]), owners, sequences):
        distinct = Distinct(pd.Series(times, copy=False))
        ranks = distinct.spread(np.argsort(np.argsort(distinct.values)).astype(np.int32))
        _count_sort(ranks, np.zeros(len(distinct.values), np.int64), places := np.empty(len(owners), np.int64))
        columns, owners = (
            [column if column is None else moved(column, places) for column in columns],
            moved(owners, places),
        )
    if (owners[1:] >= owners[:-1]).all():
        return columns, np.diff(np.searchsorted(owners, np.arange(sequences + 1, dtype=owners.dtype)))
    _count_sort(owners, ends := np.zeros(sequences, np.int64), places := np.empty(len(owners), np.int64))
    return [column if column is None else moved(column, places) for column in columns], np.diff(ends, prepend=0)


@compiled
def _is_chronological(times: np.ndarray, owners: np.ndarray, sequences: int) -> bool:
    """Whether each sequence's rows are, however they are mixed with the others'."""
    latest, seen = np.empty(sequences, times.dtype), np.zeros(sequences, np.bool_)
    for row, owner in enumerate(owners):
        if seen[owner] and times[row] < latest[owner]:
            return False
        latest[owner], seen[owner] = times[row], True
    return True


@compiled
def _count_sort(codes: np.ndarray, ends: np.ndarray, places: np.ndarray) -> None:
    """Sets where each row goes, keeping ties in order, and where each code's rows end. `ends` starts as zeros."""
    for code in codes:
        ends[code] += 1
    start = 0
    for code, count in enumerate(ends):
        ends[code], start = start, start + count
    for row, code in enumerate(codes):
        places[row] = ends[code]
        ends[code] += 1
