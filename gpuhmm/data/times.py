"""Place time stamps on a regular grid, so that a skipped step becomes a missing observation.

Each series' grid comes from its own stamps, since its fit must not depend on the other series in the file.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpuhmm.data.calendars import DAY
from gpuhmm.data.dataset import BY_STEP, MAX_VALUES, Dataset, ends_of, starts_of
from gpuhmm.data.steps import Grid, find_grid
from gpuhmm.data.timestamps import as_numbers
from gpuhmm.errors import InputError

SPANS = {"day": DAY, "hour": DAY // 24, "minute": 60_000_000, "second": 1_000_000}
WEEKEND = bytes([0, 0, 1, 1, 0, 0, 0])  # closed days, from Thursday


def fill_gaps(dataset: Dataset, strict: bool = True) -> Dataset:
    """Give each skipped step a missing observation. The stamps must be sorted within each sequence."""
    ticks, inner, dated = as_numbers(dataset.times), _inner(dataset), dataset.times.dtype.kind == "M"
    for at in np.flatnonzero((ticks[1:] == ticks[:-1]) & inner[:-1])[:1]:
        clocks = ", and if the clocks went back then, write the time zone" * dated
        raise _refusal(dataset, at + 1, "have the same time", f"if a column tells them apart, give --series{clocks}")
    places, timestamps, words, last = [], [], set(), None
    for start, stop in pairwise(ends_of(dataset.series_lengths).tolist()):
        if (key := (ticks[start:stop].tobytes(), inner[start:stop].tobytes())) != last:  # neighbours are often alike
            grid, last = find_grid(dataset.times[start:stop], inner[start:stop], strict), key
            if grid.stray:
                advice = "--exclude the time column to take the rows in order, or give each missing step an empty value"
                raise _refusal(dataset, start + grid.stray, "are on no regular grid, or far from the rest", advice)
            rows, skipped = grid.skipped(grid.moves)
            words |= {_in_words(grid, dated)} if any(key[1]) else set()
        places.append(start + rows + 1)
        timestamps.append(skipped)
    step = " or ".join(sorted(words) or ["1"]) if len(words) < 4 else "different for each series"
    dataset, missing = (
        replace(dataset, time_step=f"time step {step}"),
        np.concatenate(timestamps).view(dataset.times.dtype),
    )
    return _with_missing(dataset, np.concatenate(places), missing) if len(missing) else dataset


def _in_words(grid: Grid, dated: bool) -> str:
    if dated and grid.closed.tobytes() == WEEKEND:
        return "1 weekday"
    step, unit = grid.step, "month" * dated
    if dated and grid.in_month is None:
        unit = next((name for name, span in SPANS.items() if step % span == 0), "second")
        step /= SPANS[unit]
    words = f"{step:.6g} {unit}{'s' if unit and step != 1 else ''}".strip()
    return words + (f", {np.sum(~grid.closed):,} to a week" if len(grid.closed) > 1 else "")


def _with_missing(dataset: Dataset, places: np.ndarray, timestamps: np.ndarray) -> Dataset:
    if (count := len(places) + len(dataset.times)) * (width := len(dataset.columns)) > MAX_VALUES:
        raise InputError(f"with its gaps the data has {count:,} steps; the limit is {MAX_VALUES:,} values")
    lengths = dataset.lengths + np.diff(np.searchsorted(places, ends_of(dataset.lengths)))
    times, rows = np.insert(dataset.times, places, timestamps), np.insert(dataset.rows, places, -1)
    values = np.insert(dataset.values.ravel(), np.repeat(places * width, width), np.nan).reshape(count, width)
    return replace(dataset, lengths=lengths, values=values, times=times, rows=rows)


def on_grid_of(fitted: Dataset, series: Dataset) -> Dataset:
    """One series, with the gaps that it has on another's grid."""
    given, count, size = series.rows >= 0, len(fitted.lengths), len(fitted.times)
    steps = {name: np.concatenate([getattr(fitted, name), getattr(series, name)[given]]) for name in BY_STEP}
    lengths = np.append(fitted.lengths, np.add.reduceat(given, starts_of(series.lengths), dtype=np.int64))
    both = fill_gaps(replace(series, sequence_counts=np.array([len(lengths)]), lengths=lengths, **steps), strict=False)  # type: ignore[arg-type]
    if not np.array_equal(both.lengths[:count], fitted.lengths):
        raise InputError(f"series {series.names[0]!r} has a finer time step than the fit ({fitted.time_step})")
    return replace(series, lengths=both.lengths[count:], **{name: getattr(both, name)[size:] for name in BY_STEP})


def following(series: Dataset, count: int) -> np.ndarray:
    """The next stamps after each of one series' sequences, end to end."""
    inner = _inner(series)
    timestamps = find_grid(series.times, inner).skipped(np.where(inner, 1, count + 1))[1].view(series.times.dtype)
    return np.full_like(timestamps, "NaT") if timestamps.dtype.kind == "M" and not inner.any() else timestamps


def _inner(dataset: Dataset) -> np.ndarray:
    inner = np.ones(len(dataset.times), bool)
    inner[np.cumsum(dataset.lengths) - 1] = False
    return inner


def _refusal(dataset: Dataset, at: int, fault: str, advice: str) -> InputError:
    timestamps, (before, after) = dataset.times[at - 1 : at + 1], dataset.rows[at - 1 : at + 1]
    shown = ", ".join(
        map(str, np.datetime_as_string(timestamps, "auto") if timestamps.dtype.kind == "M" else timestamps)
    )
    return InputError(f"series {dataset.name_at(at)!r}: rows {before} and {after} ({shown}) {fault}; {advice}")
