"""A fitted series with later data added to its sequences."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuhmm.data import times
from gpuhmm.data.dataset import Dataset
from gpuhmm.errors import InputError

GAP = -1  # the row of a step that the input skipped
LONGEST_GAP = 100_000  # steps; after more, nothing is left of the last state


class Extended(NamedTuple):
    data: Dataset  # the fitted sequences in their order, and then any others
    origins: np.ndarray  # [step]: its place in the fitted series, or −1
    sources: np.ndarray  # [step]: its place in the new data, or −1


def member_names(fitted: Dataset, new: Dataset) -> list[str]:
    """Of the new sequences, as the fitted series would name them."""
    if fitted.names != ["pooled"]:
        return new.sequence_names
    owners = np.repeat(new.names, new.sequence_counts).tolist()
    both = [f"{owner}/{name}" for owner, name in zip(owners, new.sequence_names, strict=True)]
    return both if new.sequence_counts.max() > 1 or any(name in fitted.sequence_places for name in both) else owners


def extend(
    fitted: Dataset, new: Dataset, timed: bool, follows: bool, revises: bool = False, whole: bool = True
) -> Extended:
    """Each new sequence joins the fitted one of its name, if its times come later; or with no times, if it `follows`.

    With `revises` it joins that one anyway, and its rows replace any at the same times. Unless `whole`, the fitted
    sequences that no new one joins are left out, and the time taken doesn't depend on them.
    """
    names = member_names(fitted, new)
    places = fitted.sequence_places
    if len(places) == len(names) == 1 and not revises and fitted.names != ["pooled"] and "0" in (names[0], *places):
        places = {names[0]: 0}
    joined = {place: _numbered(fitted, place) for place in range(len(fitted.lengths) if whole else 0)}
    others = []
    for number, name in enumerate(names):
        part = _numbered(new, number, len(fitted.times))
        old = joined.get(places[name]) or _numbered(fitted, places[name]) if name in places else None
        if old and (revises or (part.times[0] > old.times[-1] if timed else follows)):
            both = _by_time(old, part) if timed else _by_order(old, part, revises)
            if revises or len(both.times) - len(old.times) - len(part.times) <= LONGEST_GAP:
                joined[places[name]] = both
                continue
        others.append(replace(part, sequence_names=[name], times=part.times if timed else _positions(part, fitted)))
    parts = [*(joined[place] for place in sorted(joined)), *others]
    data = Dataset.stack(
        parts, names=new.names[:1] if not revises else fitted.names, sequence_counts=np.array([len(parts)])
    )
    old_steps, numbers = len(fitted.times), data.rows
    sources = np.where(numbers >= old_steps, numbers - old_steps, -1)
    origins = np.where(numbers < old_steps, numbers, -1)
    return Extended(replace(data, rows=np.where(sources >= 0, new.rows[sources], GAP)), origins, sources)


def _positions(part: Dataset, fitted: Dataset) -> np.ndarray:
    """Times of the fitted kind, for a sequence whose own can't be compared with those."""
    return np.arange(len(part.times)).astype(fitted.times.dtype)


def _numbered(data: Dataset, place: int, first: int = 0) -> Dataset:
    """One sequence. The data's rows are numbered on from `first`, so that each step can be traced."""
    return replace(data.sequence(place), rows=first + np.arange(*data.sequence_ends[place : place + 2]))


def _joined(old: Dataset, new: Dataset) -> Dataset:
    one = np.ones(1, np.int64)
    return Dataset.stack(
        [old, new],
        names=old.names,
        sequence_counts=one,
        sequence_names=old.sequence_names,
        lengths=old.lengths + new.lengths,
    )


def _by_time(old: Dataset, new: Dataset) -> Dataset:
    both = _joined(old, new)
    given = ~np.isnan(both.values).all(axis=1)
    given[len(old.times) :] &= ~_repeats(old, new)
    ranks = np.where(
        np.arange(len(given)) < len(old.times), 1, 2 * given
    )  # at each time, the row of highest rank stays
    order = np.lexsort((ranks, both.times))
    order = order[np.append(both.times[order][1:] != both.times[order][:-1], True)]
    both = replace(
        both,
        lengths=np.array([len(order)]),
        covariates=both.covariates and both.covariates.at(order),
        **{name: getattr(both, name)[order] for name in ("values", "times", "rows")},
    )
    filled = times.fill_gaps(both, strict=False)
    if np.diff(np.searchsorted(filled.times, old.times[[0, -1]])) != len(old.times) - 1:
        raise InputError(f"the new times of series {new.names[0]!r} are not on the fit's grid ({old.time_step})")
    return filled


def _repeats(old: Dataset, new: Dataset) -> np.ndarray:
    """Which new rows only repeat a fitted one, as those of a file that has grown do."""
    places = np.minimum(np.searchsorted(old.times, new.times), len(old.times) - 1)
    before, after = (
        np.hstack([one.values, one.covariates.values if one.covariates else one.values]) for one in (old, new)
    )
    return (old.times[places] == new.times) & np.isclose(before[places], after, 0, 0, equal_nan=True).all(axis=1)


def _by_order(old: Dataset, new: Dataset, revises: bool) -> Dataset:
    """Rows that begin with all the fitted ones are the whole sequence again."""
    count = len(old.times)
    if revises and np.array_equal(new.values[:count], old.values, equal_nan=True):
        if count == len(new.times):
            return old
        new = new.where(np.arange(len(new.times)) >= count)
    return _joined(old, replace(new, times=times.following(old, len(new.times))))
