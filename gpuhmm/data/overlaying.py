"""Several datasets' rows as one, where a later one's cells take the place of an earlier one's at the same time."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuhmm.data.cells import natural
from gpuhmm.data.dataset import Dataset, Key
from gpuhmm.data.ordering import in_order
from gpuhmm.data.repeats import same


class Overlaid(NamedTuple):
    data: Dataset  # with no gaps filled
    firsts: np.ndarray  # [step]: the first row that it came from, among all the parts' rows end to end
    filled: np.ndarray  # [step]: whether a later row gave a cell that was empty
    changed: np.ndarray  # [step]: whether a later row gave a cell another value


def overlay(parts: list[Dataset]) -> Overlaid:
    """Rows meet if they have the same series, sequence and time. An empty cell replaces nothing.

    The parts have the same columns, symbols and covariates, and none has two rows that meet.
    """
    keys = _ordered([part.keys for part in parts])
    places = {key: place for place, key in enumerate(keys)}
    owners = np.concatenate([np.repeat([places[key] for key in part.keys], part.lengths) for part in parts])
    all_times = np.concatenate([part.times for part in parts])
    (times, order), _ = in_order([all_times, np.arange(len(all_times))], owners.astype(np.int32), len(keys))
    owners = owners[order]
    meets = np.append(False, (owners[1:] == owners[:-1]) & _simultaneous(times[1:], times[:-1]))
    firsts = np.minimum.reduceat(order, np.flatnonzero(~meets))
    steps = np.empty(len(order), np.int64)
    steps[order] = np.cumsum(~meets) - 1

    cells = np.block([[part.values, part.covariate_values] for part in parts])
    merged = cells[firsts]
    filled = np.zeros(len(firsts), bool)
    changed = np.zeros(len(firsts), bool)
    later = np.flatnonzero(firsts[steps] != np.arange(len(steps)))
    part_starts = np.cumsum([len(part.times) for part in parts])
    for rows in np.split(later, np.searchsorted(later, part_starts)):
        before = merged[steps[rows]]
        differs = ~(np.isnan(cells[rows]) | same(cells[rows], before))
        filled[steps[rows]] |= (differs & np.isnan(before)).any(axis=1)
        changed[steps[rows]] |= (differs & ~np.isnan(before)).any(axis=1)
        merged[steps[rows]] = np.where(differs, cells[rows], before)

    first = parts[0]
    width = len(first.columns)
    rows = np.empty(len(firsts), np.int64)
    rows[steps] = np.concatenate([part.rows for part in parts])  # a message names the latest
    data = replace(
        first.keyed(keys, np.bincount(owners[~meets], minlength=len(keys))),
        values=np.ascontiguousarray(merged[:, :width]),
        times=all_times[firsts],
        rows=rows,
        covariates=first.covariates and first.covariates._replace(values=np.ascontiguousarray(merged[:, width:])),
    )
    return Overlaid(data, firsts, filled, changed)


def _simultaneous(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Times with fractions may differ in their last digit once they have been through a file."""
    return np.isclose(one, other, 1e-14, 0) if one.dtype.kind == "f" else one == other


def _ordered(keys: list[list[Key]]) -> list[Key]:
    """Group the keys by series. If the first part's are in natural order, all are; otherwise new ones go last."""
    distinct = dict.fromkeys(key for own in keys for key in own)
    if keys[0] == sorted(keys[0], key=lambda key: list(map(natural, key))):
        return sorted(distinct, key=lambda key: list(map(natural, key)))
    names = dict.fromkeys(series for series, _ in distinct)
    places = {series: place for place, series in enumerate(names)}
    return sorted(distinct, key=lambda key: places[key[0]])
