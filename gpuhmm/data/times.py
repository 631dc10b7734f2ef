"""Place time stamps on a regular grid, so that a skipped step becomes a missing observation.

Each series' grid comes from its own stamps, since its fit must not depend on the other series in the file.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.errors import InputError

COINCIDENCE = 100  # whole numbers count in ones, unless the odds that a larger common step is chance are 1 in this
SPARSEST = 20  # steps a row, beyond FREE_STEPS; a sparser series has a stray stamp, or no regular grid
FREE_STEPS = 1000
TICK = "datetime64[us]"
UNITS = {"day": 86_400_000_000, "hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000}  # in ticks


class Grid(NamedTuple):
    steps: np.ndarray  # of each row, from its sequence's first
    stamps_at: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of sequences and steps, to label the gaps
    description: str


def parse(cells: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Numbers, or ISO 8601 dates as UTC."""
    parsed = cells
    if not pd.api.types.is_numeric_dtype(cells):
        text = cells if pd.api.types.is_datetime64_any_dtype(cells) else cells.astype("string").str.strip()
        numeric = text.dtype == "string" and pd.to_numeric(text.head(1), errors="coerce").notna().all()
        if numeric:
            parsed = pd.to_numeric(text, errors="coerce")
        else:
            parsed = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True).dt.tz_localize(None)
    unread = np.flatnonzero(parsed.isna() | parsed.isin([np.inf, -np.inf] if parsed.dtype.kind == "f" else []))
    if len(unread):
        cell = cells.iloc[unread[0]]
        problem = "is empty" if pd.isna(cell) else f"holds {cell!r}, not a number or a date such as 2024-01-31"
        raise InputError(f"row {rows[unread[0]]}: time column {cells.name!r} {problem}")
    return np.asarray(parsed.to_numpy({"M": TICK, "f": "f8"}.get(parsed.dtype.kind, "i8")))


def fill_gaps(dataset: Dataset) -> Dataset:
    """Give each skipped step a missing observation."""
    by_series = np.split(dataset.lengths, starts_of(dataset.sequence_counts)[1:])
    steps, stamps, descriptions = [], [], set()
    for name, first, lengths in zip(dataset.names, starts_of(dataset.series_lengths), by_series, strict=True):
        own = slice(first, first + lengths.sum())
        grid = _grid(dataset.times[own], lengths, dataset.rows[own], name)
        filled = grid.steps[np.cumsum(lengths) - 1] + 1
        steps.append(grid.steps)
        stamps.append(grid.stamps_at(np.repeat(np.arange(len(filled)), filled), ranges(0 * filled, filled)))
        if filled.max() > 1:
            descriptions.add(grid.description)
    step = np.concatenate(steps)
    filled = step[np.cumsum(dataset.lengths) - 1] + 1
    places = np.repeat(starts_of(filled), dataset.lengths) + step
    times = np.concatenate(stamps).astype(dataset.times.dtype)
    values, rows = np.full((len(times), len(dataset.columns)), np.nan), np.full(len(times), -1)
    times[places], values[places], rows[places] = dataset.times, dataset.values, dataset.rows
    described = " or ".join(sorted(descriptions)) if len(descriptions) < 4 else "different for each series"
    return replace(
        dataset, lengths=filled, values=values, times=times, rows=rows, time_step=f"time step {described or 1}"
    )


def _grid(stamps: np.ndarray, lengths: np.ndarray, rows: np.ndarray, name: str) -> Grid:
    """One series' grid. Its stamps are sorted within each of its sequences, which have these lengths."""
    firsts = starts_of(lengths)
    inside = np.ones(len(stamps), bool)
    inside[firsts] = False
    if len(repeats := np.flatnonzero(inside[1:] & (stamps[1:] == stamps[:-1]))):
        at = repeats[0]
        raise InputError(f"series {name!r}: rows {rows[at]} and {rows[at + 1]} have the same time, {stamps[at]}")
    ticks, from_ticks, unit = _calendar(stamps) if stamps.dtype.kind == "M" else (stamps, np.asarray, "")
    gaps = np.diff(ticks)[inside[1:]]
    step = _step(gaps, in_ones=unit != "time")
    steps = (ticks - np.repeat(ticks[firsts], lengths)) / step
    off_grid = np.abs(steps - np.rint(steps)) > 0.01
    if off_grid.any() or steps[firsts + lengths - 1].sum() > SPARSEST * len(stamps) + FREE_STEPS:
        at = np.argmax(off_grid) if off_grid.any() else np.argmax(np.diff(steps)) + 1
        raise InputError(
            f"series {name!r}: times are on no regular grid, or one is far from the rest: see rows {rows[at - 1]} and "
            f"{rows[at]} ({stamps[at - 1]}, {stamps[at]}); leave out the time column to take the rows in order"
        )
    return Grid(
        np.rint(steps).astype(np.int64),
        lambda sequences, steps: from_ticks(ticks[firsts][sequences] + steps * step),
        _in_words(step, unit),
    )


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
        first = days.min()
        spans_weekend = np.busday_count(first, days.max()) < (days.max() - first).astype(int)
        if np.is_busday(days).all() and spans_weekend and (np.diff(days).astype(int) == 1).any():
            return np.busday_count(first, days), lambda ticks: np.busday_offset(first, ticks) + clock[0], "weekday"
    return stamps.astype(np.int64), lambda ticks: ticks.astype(TICK), "time"
