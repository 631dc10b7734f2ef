"""A fitted series with later data after its sequences, for scoring, decoding and forecasting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuhmm.data import times
from gpuhmm.data.dataset import GAP, Dataset
from gpuhmm.errors import InputError

LONGEST_GAP = 100_000  # steps; after more, nothing is left of the last state


class Extended(NamedTuple):
    data: Dataset  # the fitted sequences in their order, and then any others
    origins: np.ndarray  # [step]: its place in the fitted series, or −1
    sources: np.ndarray  # [step]: its place in the new data, or −1


def extend(
    fitted: Dataset, new: Dataset, partners: Sequence[int | None], timed: bool, follows: bool, whole: bool
) -> Extended:
    """Each new sequence joins its partner among the fitted ones, if its times come later; or with no times, if it
    `follows`.

    Unless `whole`, the fitted sequences that no new one joins are left out, and the time taken doesn't depend on them.
    """
    joined = {place: _numbered(fitted, place) for place in range(len(fitted.lengths) if whole else 0)}
    others = []
    for number, place in enumerate(partners):
        part = _numbered(new, number, len(fitted.times))
        if place is not None:
            old = joined.get(place) or _numbered(fitted, place)
            if part.times[0] > old.times[-1] if timed else follows:
                both = _by_time(old, part) if timed else _by_order(old, part)
                if len(both.times) - len(old.times) - len(part.times) <= LONGEST_GAP:
                    joined[place] = both
                    continue
        others.append(part if timed else replace(part, times=np.arange(len(part.times)).astype(fitted.times.dtype)))
    parts = [*(joined[place] for place in sorted(joined)), *others]
    data = Dataset.stack(parts, names=new.names[:1], sequence_counts=np.array([len(parts)]))
    sources = np.where(data.rows >= len(fitted.times), data.rows - len(fitted.times), -1)
    origins = np.where(data.rows < len(fitted.times), data.rows, -1)
    return Extended(replace(data, rows=np.where(sources >= 0, new.rows[sources], GAP)), origins, sources)


def _numbered(data: Dataset, place: int, first: int = 0) -> Dataset:
    """One sequence. The data's rows are numbered on from `first`, so that each step can be traced."""
    return replace(data.sequence(place), rows=first + np.arange(*data.sequence_ends[place : place + 2]))


def _joined(old: Dataset, new: Dataset) -> Dataset:
    return Dataset.stack([old, new], names=old.names).keyed(old.keys, old.lengths + new.lengths)


def _by_time(old: Dataset, new: Dataset) -> Dataset:
    filled = times.fill_gaps(_joined(old, new), strict=False)
    if np.diff(np.searchsorted(filled.times, old.times[[0, -1]])) != len(old.times) - 1:
        raise InputError(f"the new times of series {new.names[0]!r} are not on the fit's grid ({old.time_step})")
    return filled


def _by_order(old: Dataset, new: Dataset) -> Dataset:
    return _joined(old, replace(new, times=times.following(old, len(new.times))))
