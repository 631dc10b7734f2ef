"""Place time stamps on a regular grid, so that a skipped step becomes a missing observation.

Each series' grid comes from its own stamps, since its fit must not depend on the other series in the file.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuhmm.data.calendars import MICROSECOND, Calendar, calendar_of, in_words
from gpuhmm.data.dataset import MAX_VALUES, Dataset, ends_of, ranges, starts_of
from gpuhmm.data.stamps import as_numbers
from gpuhmm.data.steps import fill, survey
from gpuhmm.data.threads import in_parts
from gpuhmm.errors import InputError


class Grid(NamedTuple):
    calendar: Calendar
    series: np.ndarray  # [sequence]
    ends: np.ndarray  # of the sequences' rows, from 0
    steps: np.ndarray  # [sequence], in ticks
    lengths: np.ndarray  # [sequence], with its gaps
    strays: np.ndarray  # [series]: a row that puts it off any grid, or 0

    def stamps(self, sequences: np.ndarray, positions: np.ndarray) -> np.ndarray:
        ticks = self.calendar.ticks[self.ends[sequences]] + positions * self.steps[sequences]
        return self.calendar.stamps(ticks, self.series[sequences])

    def describe(self) -> str:
        stepping = self.lengths > 1
        steps, units = self.steps[stepping].tolist(), self.calendar.units[self.series[stepping]].tolist()
        words = sorted({in_words(*kind) for kind in set(zip(steps, units, strict=True))}) or ["1"]
        return f"time step {' or '.join(words) if len(words) < 4 else 'different for each series'}"


def fill_gaps(dataset: Dataset) -> Dataset:
    """Give each skipped step a missing observation. The stamps must be sorted within each sequence."""
    _refuse_repeats(dataset)
    _refuse_strays(dataset, grid := _grid(dataset))
    dataset, count = replace(dataset, time_step=grid.describe()), int(grid.lengths.sum())
    if count == len(dataset.times):
        return dataset
    if count * len(dataset.columns) > MAX_VALUES:
        raise InputError(f"with its gaps the data has {count:,} steps; the limit is {MAX_VALUES:,} values")
    return _filled(dataset, grid, count)


def _filled(dataset: Dataset, grid: Grid, count: int) -> Dataset:
    given = as_numbers(dataset.times), dataset.rows, dataset.values
    times, rows, values = (np.empty((count, *own.shape[1:]), own.dtype) for own in given)
    filled = times, rows, values
    starts, gaps, ticks = starts_of(grid.lengths), np.empty(count - len(dataset.times), np.int64), grid.calendar.ticks

    def fill_some(some: slice) -> None:
        fill(ticks, grid.ends[some.start :], starts[some], grid.steps[some], given, filled, gaps)

    in_parts(fill_some, len(starts), count)
    times, skipped = times.view(dataset.times.dtype), grid.lengths - dataset.lengths
    sequences = np.repeat(np.arange(len(starts)), skipped)
    times[gaps], values[gaps], rows[gaps] = grid.stamps(sequences, gaps - starts[sequences]), np.nan, -1
    return replace(dataset, lengths=grid.lengths, values=values, times=times, rows=rows)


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


def following(series: Dataset, count: int) -> np.ndarray:
    """The next stamps after each of one series' sequences, end to end."""
    grid, sequences = _grid(series), np.arange(len(series.lengths))
    stamps = grid.stamps(np.repeat(sequences, count), ranges(grid.lengths, np.full(len(sequences), count)))
    return np.full_like(stamps, "NaT") if stamps.dtype.kind == "M" and series.lengths.max() == 1 else stamps


def _grid(dataset: Dataset) -> Grid:
    calendar, counts, ends = calendar_of(dataset), dataset.sequence_counts, ends_of(dataset.lengths)
    steps, strays = np.ones(len(counts), calendar.ticks.dtype), np.zeros(len(counts), np.int64)
    lengths, series = np.empty(len(dataset.lengths), np.int64), np.repeat(np.arange(len(counts)), counts)
    bounds, in_ones = ends_of(counts), calendar.units != MICROSECOND

    def survey_some(some: slice) -> None:
        survey(calendar.ticks, ends, bounds[some.start :], in_ones[some], steps[some], lengths, strays[some])

    in_parts(survey_some, len(counts), len(calendar.ticks))
    return Grid(calendar, series, ends, steps[series], lengths, strays)


def _refuse_repeats(dataset: Dataset) -> None:
    stamps, rows = dataset.times, dataset.rows
    repeated = as_numbers(stamps)[1:] == as_numbers(stamps)[:-1]
    repeated[np.cumsum(dataset.lengths)[:-1] - 1] = False
    if repeated.any():
        at = int(repeated.argmax())
        raise InputError(
            f"series {dataset.name_at(at)!r}: rows {rows[at]} and {rows[at + 1]} have the same time, "
            f"{_shown(stamps[at])}"
        )


def _refuse_strays(dataset: Dataset, grid: Grid) -> None:
    stamps, rows = dataset.times, dataset.rows
    for at in grid.strays[grid.strays > 0]:
        raise InputError(
            f"series {dataset.name_at(at)!r}: times are on no regular grid, or one is far from the rest: "
            f"see rows {rows[at - 1]} and {rows[at]} ({_shown(stamps[at - 1])}, {_shown(stamps[at])}); "
            "--exclude the time column to take the rows in order"
        )


def _shown(stamp: np.generic) -> str:
    return str(np.datetime_as_string(stamp, unit="auto") if isinstance(stamp, np.datetime64) else stamp)
