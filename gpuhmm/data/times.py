"""Place time stamps on a regular grid, so that a skipped step becomes a missing observation.

Each series' grid comes from its own stamps, since its fit must not depend on the other series in the file.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gpuhmm.data.calendars import DAY, open_steps
from gpuhmm.data.dataset import GAP, MAX_VALUES, Dataset, ends_of, starts_of
from gpuhmm.data.steps import Grid, find_grid
from gpuhmm.data.timestamps import as_numbers
from gpuhmm.errors import InputError

SPANS = {"day": DAY, "hour": DAY // 24, "minute": 60_000_000, "second": 1_000_000}
UNITS = {"year": 365.25 * DAY, "month": 365.25 / 12 * DAY} | SPANS
WEEKEND = bytes([0, 0, 1, 1, 0, 0, 0])  # closed days, from Thursday


def fill_gaps(dataset: Dataset, strict: bool = True) -> Dataset:
    """Give each skipped step a missing observation. The stamps must be sorted within each sequence."""
    ticks, inner, dated = as_numbers(dataset.times), _inner(dataset), dataset.times.dtype.kind == "M"
    refuse_repeats(dataset)
    places, timestamps, words, last = [], [], set(), None
    for start, stop in pairwise(ends_of(dataset.series_lengths).tolist()):
        if (key := (ticks[start:stop].tobytes(), inner[start:stop].tobytes())) != last:  # neighbours are often alike
            grid, last = find_grid(dataset.times[start:stop], inner[start:stop], strict), key
            if grid.stray:
                advice = "--exclude the time column to take the rows in order, or give each missing step an empty value"
                raise _refusal(dataset, start + grid.stray, "are on no regular grid, or far from the rest", advice)
            rows, skipped = grid.skipped(grid.advances)
            words |= {_in_words(grid, dated)} if any(key[1]) else set()
        places.append(start + rows + 1)
        timestamps.append(skipped)
    step = " or ".join(sorted(words) or ["1"]) if len(words) < 4 else "different for each series"
    dataset, missing = (
        replace(dataset, time_step=f"time step {step}"),
        np.concatenate(timestamps).view(dataset.times.dtype),
    )
    return _with_missing(dataset, np.concatenate(places), missing) if len(missing) else dataset


def refuse_repeats(dataset: Dataset) -> None:
    ticks = as_numbers(dataset.times)
    for at in np.flatnonzero((ticks[1:] == ticks[:-1]) & _inner(dataset)[:-1])[:1]:
        clocks = ", and if the clocks went back then, write the time zone" * (dataset.times.dtype.kind == "M")
        raise _refusal(dataset, at + 1, "have the same time", f"if a column tells them apart, give --series{clocks}")


def on_own_grid(dataset: Dataset) -> Dataset:
    """New data whose times can't be compared with the fit's, with its gaps filled as if it were alone."""
    return fill_gaps(dataset) if dataset.reading["time"] else dataset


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
    times, rows = np.insert(dataset.times, places, timestamps), np.insert(dataset.rows, places, GAP)
    values = np.insert(dataset.values.ravel(), np.repeat(places * width, width), np.nan).reshape(count, width)
    given = dataset.covariates and dataset.covariates._replace(
        values=np.insert(dataset.covariates.values, places, np.nan, 0)
    )
    return replace(dataset, lengths=lengths, values=values, times=times, rows=rows, covariates=given)


def on_grid_of(fitted: Dataset, series: Dataset) -> Dataset:
    """One series, with the gaps that it has on another's grid. The other's longest sequence is enough to show that."""
    if (count := int(fitted.lengths.max())) == 1:
        return fill_gaps(series)
    given = series.rows != GAP
    known = fitted.times[fitted.lengths[: fitted.lengths.argmax()].sum() :][:count]
    lengths = np.append(count, np.add.reduceat(given, starts_of(series.lengths), dtype=np.int64))
    places = np.append(np.zeros(count), np.flatnonzero(given))  # the values say where each step came from
    both = replace(
        series, sequence_counts=np.array([len(lengths)]), lengths=lengths, covariates=None, columns=["place"]
    )
    both = replace(
        both, values=places[:, None], times=np.append(known, series.times[given]), rows=series.rows[places.astype(int)]
    )
    if (both := fill_gaps(both, strict=False)).lengths[0] != count:
        raise InputError(f"series {series.names[0]!r} has a finer time step than the fit ({fitted.time_step})")
    gaps, steps = np.isnan(both.values[count:]), np.nan_to_num(both.values[count:, 0]).astype(int)
    beside = series.covariates and series.covariates._replace(
        values=np.where(gaps, np.nan, series.covariates.values[steps])
    )
    series = replace(
        series, lengths=both.lengths[1:], values=np.where(gaps, np.nan, series.values[steps]), covariates=beside
    )
    return replace(series, times=both.times[count:], rows=both.rows[count:])


def step_numbers(*parts: Dataset) -> np.ndarray:
    """The places of these series' steps on one grid, counted from the first's first."""
    timestamps, inner = np.concatenate([part.times for part in parts]), np.concatenate(list(map(_inner, parts)))
    grid = find_grid(timestamps, inner, strict=False)
    advances = np.where(inner, 1, open_steps(grid.slots, np.ones(len(inner), bool), grid.closed))
    return np.cumsum(advances) - advances


def following(series: Dataset, count: int) -> np.ndarray:
    """The next stamps after each of one series' sequences, end to end."""
    inner = _inner(series)
    timestamps = find_grid(series.times, inner).skipped(np.where(inner, 1, count + 1))[1].view(series.times.dtype)
    return np.full_like(timestamps, "NaT") if timestamps.dtype.kind == "M" and not inner.any() else timestamps


def usual_step(series: Dataset) -> tuple[float, str]:
    """The mean time from a step to the next, and for dates its unit."""
    ticks, starts, inner = as_numbers(series.times), starts_of(series.lengths), len(series.times) - len(series.lengths)
    step = (ticks[starts + series.lengths - 1] - ticks[starts]).sum(dtype=float) / inner if inner else 1.0
    if series.times.dtype.kind != "M" or not inner:
        return step, ""
    unit = next((name for name, span in UNITS.items() if step >= 0.9 * span), "second")
    return step / UNITS[unit], f"{unit}s"


def _inner(dataset: Dataset) -> np.ndarray:
    inner = np.ones(len(dataset.times), bool)
    inner[np.cumsum(dataset.lengths) - 1] = False
    return inner


def _refusal(dataset: Dataset, at: int, fault: str, advice: str) -> InputError:
    timestamps = dataset.times[at - 1 : at + 1]
    before, after = dataset.rows[at - 1 : at + 1]
    rows = f"rows {before} and {after}" if min(before, after) >= 0 else " and ".join(map(dataset.row_at, (at - 1, at)))
    shown = ", ".join(
        map(str, np.datetime_as_string(timestamps, "auto") if timestamps.dtype.kind == "M" else timestamps)
    )
    return InputError(f"series {dataset.name_at(at)!r}: {rows} ({shown}) {fault}; {advice}")
