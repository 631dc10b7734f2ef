"""Place time stamps on a regular grid, so that a skipped step becomes a missing observation.

Each series' grid comes from its own stamps, since its fit must not depend on the other series in the file.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpuhmm.data.calendars import DAY, SHORTEST_MONTH, SPANS, in_months
from gpuhmm.data.dataset import MAX_VALUES, Dataset, ends_of, starts_of
from gpuhmm.data.stamps import as_numbers
from gpuhmm.data.steps import find_grid
from gpuhmm.errors import InputError


class Clock:
    """One series' grid, in its own stamps."""

    def __init__(self, stamps: np.ndarray, inner: np.ndarray, strict: bool) -> None:
        ticks, self.dtype, self.dated = as_numbers(stamps), stamps.dtype, stamps.dtype.kind == "M"
        sparse = self.dated and (np.diff(ticks[:9])[inner[:9][:-1]] >= SHORTEST_MONTH * DAY).all()
        self.months = in_months(stamps) if sparse else None
        self.grid = find_grid(self.months[0] if self.months else ticks, inner, self.dated and not self.months, strict)

    def skipped(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, ticks = self.grid.skipped(moves)
        if self.months:
            return rows, ticks.astype("datetime64[M]").astype(self.dtype) + self.months[1]
        return rows, ticks.view(self.dtype)

    def in_words(self) -> str:
        step, closed, unit = self.grid.step, self.grid.closed, "month" if self.months else ""
        if self.dated and not self.months:
            unit = next((name for name, span in SPANS.items() if step % span == 0), "second")
            step /= SPANS[unit]
        if closed.tolist() == [False, False, True, True, False, False, False]:
            return "1 weekday"
        words = f"{step:.6g} {unit}{'s' if unit and step != 1 else ''}".strip()
        return words + (f", {np.sum(~closed):,} to a week" if len(closed) > 1 else "")


def fill_gaps(dataset: Dataset, strict: bool = True) -> Dataset:
    """Give each skipped step a missing observation. The stamps must be sorted within each sequence."""
    _refuse_repeats(dataset, inner := _inner(dataset))
    places, stamps, words, last = [], [], set(), None
    for start, stop in pairwise(ends_of(dataset.series_lengths).tolist()):
        own = dataset.times[start:stop], inner[start:stop]
        if (key := (as_numbers(own[0]).tobytes(), own[1].tobytes())) != last:  # neighbours often have the same stamps
            clock, last = Clock(*own, strict), key
            if clock.grid.stray:
                raise _off_the_grid(dataset, start + clock.grid.stray)
            rows, skipped = clock.skipped(clock.grid.moves)
            words |= {clock.in_words()} if any(key[1]) else set()
        places.append(start + rows + 1)
        stamps.append(skipped)
    step = " or ".join(sorted(words) or ["1"]) if len(words) < 4 else "different for each series"
    return _with_missing(replace(dataset, time_step=f"time step {step}"), np.concatenate(places), stamps)


def _with_missing(dataset: Dataset, places: np.ndarray, stamps: list[np.ndarray]) -> Dataset:
    if not len(places):
        return dataset
    if (count := len(places) + len(dataset.times)) * len(dataset.columns) > MAX_VALUES:
        raise InputError(f"with its gaps the data has {count:,} steps; the limit is {MAX_VALUES:,} values")
    lengths = dataset.lengths + np.diff(np.searchsorted(places, ends_of(dataset.lengths)))
    times, rows = np.insert(dataset.times, places, np.concatenate(stamps)), np.insert(dataset.rows, places, -1)
    values = np.column_stack([np.insert(column, places, np.nan) for column in dataset.values.T])
    return replace(dataset, lengths=lengths, values=values, times=times, rows=rows)


def on_grid_of(fitted: Dataset, series: Dataset) -> Dataset:
    """One series, with the gaps that it has on another's grid."""
    given, count, size = series.rows >= 0, len(fitted.lengths), len(fitted.times)
    names = "values", "times", "rows"
    steps = {name: np.concatenate([getattr(fitted, name), getattr(series, name)[given]]) for name in names}
    lengths = np.append(fitted.lengths, np.add.reduceat(given, starts_of(series.lengths), dtype=np.int64))
    both = fill_gaps(replace(series, sequence_counts=np.array([len(lengths)]), lengths=lengths, **steps), strict=False)  # type: ignore[arg-type]
    if not np.array_equal(both.lengths[:count], fitted.lengths):
        raise InputError(f"series {series.names[0]!r} has a finer time step than the fit ({fitted.time_step})")
    return replace(series, lengths=both.lengths[count:], **{name: getattr(both, name)[size:] for name in names})


def following(series: Dataset, count: int) -> np.ndarray:
    """The next stamps after each of one series' sequences, end to end."""
    inner = _inner(series)
    _, stamps = Clock(series.times, inner, strict=True).skipped(np.where(inner, 1, count + 1))
    return np.full_like(stamps, "NaT") if stamps.dtype.kind == "M" and not inner.any() else stamps


def _inner(dataset: Dataset) -> np.ndarray:
    inner = np.ones(len(dataset.times), bool)
    inner[np.cumsum(dataset.lengths) - 1] = False
    return inner


def _refuse_repeats(dataset: Dataset, inner: np.ndarray) -> None:
    stamps, rows = dataset.times, dataset.rows
    for at in np.flatnonzero((as_numbers(stamps)[1:] == as_numbers(stamps)[:-1]) & inner[:-1])[:1]:
        clocks = "; if the clocks went back then, write the times with their time zone" * ("T" in _shown(stamps[at]))
        raise InputError(
            f"series {dataset.name_at(at)!r}: rows {rows[at]} and {rows[at + 1]} have the same time, "
            f"{_shown(stamps[at])}; if they are of different series, name that column with --series{clocks}"
        )


def _off_the_grid(dataset: Dataset, at: int) -> InputError:
    stamps, rows = dataset.times, dataset.rows
    return InputError(
        f"series {dataset.name_at(at)!r}: times are on no regular grid, or one is far from the rest: "
        f"see rows {rows[at - 1]} and {rows[at]} ({_shown(stamps[at - 1])}, {_shown(stamps[at])}); "
        "--exclude the time column to take the rows in order, or give each missing step a row with no value"
    )


def _shown(stamp: np.generic) -> str:
    return str(np.datetime_as_string(stamp, unit="auto") if isinstance(stamp, np.datetime64) else stamp)
