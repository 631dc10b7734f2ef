"""Put a table's rows in order of sequence and then of time, by counting sorts, whose cost is linear."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuhmm.compiling import compiled
from gpuhmm.data.stamps import as_numbers
from gpuhmm.data.threads import Distinct, moved


class Columns(NamedTuple):
    values: np.ndarray
    rows: np.ndarray
    times: np.ndarray | None


def in_order(columns: Columns, owners: np.ndarray, sequences: int) -> tuple[Columns, np.ndarray]:
    """`owners` numbers each row's sequence. Returns the sequences' lengths too. Rows that tie keep their order."""
    if columns.times is not None and not _is_chronological(times := as_numbers(columns.times), owners, sequences):
        distinct = Distinct(pd.Series(times, copy=False))
        ranks = distinct.spread(np.argsort(np.argsort(distinct.values)).astype(np.int32))
        _count_sort(ranks, np.zeros(len(distinct.values), np.int64), places := np.empty(len(owners), np.int64))
        columns, owners = _moved(columns, places), moved(owners, places)
    if (owners[1:] >= owners[:-1]).all():
        return columns, np.diff(np.searchsorted(owners, np.arange(sequences + 1, dtype=owners.dtype)))
    _count_sort(owners, ends := np.zeros(sequences, np.int64), places := np.empty(len(owners), np.int64))
    return _moved(columns, places), np.diff(ends, prepend=0)


def _moved(columns: Columns, places: np.ndarray) -> Columns:
    return Columns._make(own if own is None else moved(own, places) for own in columns)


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
    """Sets where each row goes, and where each code's rows end. `ends` starts as zeros."""
    for code in codes:
        ends[code] += 1
    start = 0
    for code, count in enumerate(ends):
        ends[code], start = start, start + count
    for row, code in enumerate(codes):
        places[row] = ends[code]
        ends[code] += 1
