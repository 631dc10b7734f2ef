"""Place time stamps on a regular grid, so that a skipped step becomes a missing observation.

Each series' grid comes from its own stamps, since its fit must not depend on the other series in the file.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuhmm.data.dataset import MAX_VALUES, Dataset, ranges, starts_of
from gpuhmm.data.stamps import TICK
from gpuhmm.errors import InputError

COINCIDENCE = 100  # whole numbers count in ones, unless the odds that a larger common step is chance are 1 in this
SPARSEST = 20  # steps a row, beyond FREE_STEPS; a sparser series has a stray stamp, or no regular grid
FREE_STEPS = 1000
MOST_SKIPS, ENOUGH_GAPS = 0.97, 40  # where nearly every row skips steps, the common step is an accident
UNITS = {"day": 86_400_000_000, "hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000}  # in ticks


class Grid(NamedTuple):
    steps: np.ndarray  # of each row, from its sequence's first
    lengths: np.ndarray  # of the sequences, with their gaps
    stamps: Callable[[np.ndarray, np.ndarray], np.ndarray]  # given a first step and a count for each sequence
    description: str


def fill_gaps(dataset: Dataset) -> Dataset:
    """Give each skipped step a missing observation."""
    stamps = dataset.times
    if stamps.dtype.kind == "i" and _count_in_ones(stamps, dataset.lengths):
        return replace(dataset, time_step="time step 1")
    grids = list(_grids(dataset))
    filled = np.concatenate([grid.lengths for grid in grids])
    descriptions = {grid.description for grid in grids if grid.lengths.max() > 1}
    described = " or ".join(sorted(descriptions)) if len(descriptions) < 4 else "different for each series"
    dataset = replace(dataset, time_step=f"time step {described or 1}")
    if np.array_equal(filled, dataset.lengths):
        return dataset
    if filled.sum() * len(dataset.columns) > MAX_VALUES:
        raise InputError(f"with its gaps the data has {filled.sum():,} steps; the limit is {MAX_VALUES:,} values")
    places = np.repeat(starts_of(filled), dataset.lengths) + np.concatenate([grid.steps for grid in grids])
    times = np.concatenate([grid.stamps(0 * grid.lengths, grid.lengths) for grid in grids]).astype(stamps.dtype)
    values, rows = np.full((len(times), len(dataset.columns)), np.nan), np.full(len(times), -1)
    times[places], values[places], rows[places] = stamps, dataset.values, dataset.rows
    return replace(dataset, lengths=filled, values=values, times=times, rows=rows)


def _count_in_ones(stamps: np.ndarray, lengths: np.ndarray) -> bool:
    ends = np.cumsum(lengths)
    spanned = (stamps[ends - 1] - stamps[ends - lengths] == lengths - 1).all()
    return bool(spanned and np.isin(np.flatnonzero(stamps[1:] <= stamps[:-1]) + 1, ends).all())


def on_grid_of(fitted: Dataset, series: Dataset) -> Dataset:
    """One series, with the gaps that it has on another's grid."""
    given, count, size = series.rows >= 0, len(fitted.lengths), len(fitted.times)
    steps = {
        name: np.concatenate([getattr(fitted, name), getattr(series, name)[given]])
        for name in ("values", "times", "rows")
    }
    lengths = np.append(fitted.lengths, np.add.reduceat(given, starts_of(series.lengths), dtype=np.int64))
    both = fill_gaps(replace(series, sequence_counts=np.array([len(lengths)]), lengths=lengths, **steps))  # type: ignore[arg-type]
    if not np.array_equal(both.lengths[:count], fitted.lengths):
        raise InputError(f"series {series.names[0]!r} has a finer time step than the fit ({fitted.time_step})")
    return replace(
        series, lengths=both.lengths[count:], values=both.values[size:], times=both.times[size:], rows=both.rows[size:]
    )


def _grids(dataset: Dataset) -> Iterator[Grid]:
    """Series often have the same stamps as the one before."""
    previous = None
    for index, name in enumerate(dataset.names):
        sequences, steps = dataset.spans(index, index + 1)
        stamps, lengths = dataset.times[steps], dataset.lengths[sequences]
        if (key := (stamps.tobytes(), lengths.tobytes())) != previous:
            previous, grid = key, _grid(stamps, lengths, dataset.rows[steps], name)
        yield grid


def following(series: Dataset, count: int) -> np.ndarray:
    """The next stamps after each of one series' sequences, end to end."""
    grid, lengths = _grid(series.times, series.lengths, series.rows, series.names[0], checked=False), series.lengths
    stamps = grid.stamps(grid.lengths, np.full(len(lengths), count)).astype(series.times.dtype)
    return np.full_like(stamps, "NaT") if stamps.dtype.kind == "M" and lengths.max() == 1 else stamps


def _grid(stamps: np.ndarray, lengths: np.ndarray, rows: np.ndarray, name: str, checked: bool = True) -> Grid:
    """One series' grid. Its stamps are sorted within each of its sequences, which have these lengths."""
    firsts = starts_of(lengths)
    inside = np.ones(len(stamps), bool)
    inside[firsts] = False
    if len(repeats := np.flatnonzero(inside[1:] & (stamps[1:] == stamps[:-1]))):
        at = repeats[0]
        raise InputError(
            f"series {name!r}: rows {rows[at]} and {rows[at + 1]} have the same time, {_shown(stamps[at])}"
        )
    ticks, from_ticks, unit = _calendar(stamps) if stamps.dtype.kind == "M" else (stamps, np.asarray, "")
    gaps = np.diff(ticks)[inside[1:]]
    step = _step(gaps, in_ones=unit != "time")
    steps = (ticks - np.repeat(ticks[firsts], lengths)) / step
    filled = np.rint(steps[firsts + lengths - 1]) + 1
    off_grid, skips = np.abs(steps - np.rint(steps)) > 0.01, np.diff(steps)[inside[1:]] > 1.5
    uneven = len(skips) >= ENOUGH_GAPS and skips.mean() > MOST_SKIPS
    if checked and (off_grid.any() or uneven or filled.sum() > SPARSEST * len(stamps) + FREE_STEPS):
        at = np.argmax(off_grid) if off_grid.any() else np.argmax(np.diff(steps)) + 1
        raise InputError(
            f"series {name!r}: times are on no regular grid, or one is far from the rest: see rows {rows[at - 1]} and "
            f"{rows[at]} ({_shown(stamps[at - 1])}, {_shown(stamps[at])}); "
            "--exclude the time column to take the rows in order"
        )
    return Grid(
        np.rint(steps).astype(np.int64),
        filled.astype(np.int64),
        lambda starts, counts: from_ticks(np.repeat(ticks[firsts], counts) + ranges(starts, counts) * step),
        _in_words(step, unit),
    )


def _shown(stamp: np.generic) -> str:
    return str(np.datetime_as_string(stamp, unit="auto") if isinstance(stamp, np.datetime64) else stamp)


def _in_words(step: float, unit: str) -> str:
    if unit == "time":
        unit = next((name for name, ticks in UNITS.items() if step % ticks == 0), "second")
        step /= UNITS[unit]
    return f"{step:.6g} {unit}{'s' if unit and step != 1 else ''}".strip()


def _step(gaps: np.ndarray, in_ones: bool) -> float:
    if not len(gaps):
        return 1
    if gaps.dtype.kind == "f" and (gaps != np.rint(gaps)).any():
        return float(gaps.sum() / np.rint(gaps / gaps.min()).sum())  # averages out the stamps' rounding
    step = int(np.gcd.reduce(gaps.astype(np.int64)))
    return 1 if in_ones and len(gaps) * np.log(step) < np.log(COINCIDENCE) else step


def _calendar(stamps: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray], str]:
    """Count dates in months or weekdays where they follow those, whose lengths vary."""
    days, months = stamps.astype("datetime64[D]"), stamps.astype("datetime64[M]")
    clock = stamps - days
    if (clock == clock[0]).all():
        for shift in (0, 1):  # a fixed day from the month's start, or from its end
            offsets = days - (months + shift)
            if (offsets == offsets[0]).all():
                base = offsets[0] + clock[0]
                return (
                    months.astype(np.int64) + shift,
                    lambda ticks, base=base: ticks.astype("datetime64[M]") + base,
                    "month",
                )
        apart = np.diff(np.unique(days)).astype(int)
        if len(apart) > 2 and apart.min() > 24 and np.gcd.reduce(apart) == 1 and len(np.unique(months)) > len(apart):
            usual = (
                np.sort(days - months)[len(days) // 2].clip(max=np.timedelta64(27, "D")) + clock[0]
            )  # such as last weekdays
            return months.astype(np.int64), lambda ticks: ticks.astype("datetime64[M]") + usual, "month"
        first = days.min()
        spans_weekend = np.busday_count(first, days.max()) < (days.max() - first).astype(int)
        if np.is_busday(days).all() and spans_weekend and (np.diff(days).astype(int) == 1).any():
            return np.busday_count(first, days), lambda ticks: np.busday_offset(first, ticks) + clock[0], "weekday"
    return stamps.astype(np.int64), lambda ticks: ticks.astype(TICK), "time"
