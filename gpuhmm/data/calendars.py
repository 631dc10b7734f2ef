"""Count a series' dates in months or weekdays where they follow those, whose lengths vary."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import Dataset, ends_of
from gpuhmm.data.stamps import TICK, as_numbers

NUMBER, MICROSECOND, WEEKDAY, MONTH = range(4)  # what a series' ticks count
DAY = 86_400_000_000
SPANS = {"day": DAY, "hour": DAY // 24, "minute": 60_000_000, "second": 1_000_000}
MONDAY = -3  # in days from 1 January 1970
SHORTEST_MONTH = 25  # days between such dates as the last weekdays of two months


class Calendar(NamedTuple):
    ticks: np.ndarray  # [row]
    units: np.ndarray  # [series]
    offsets: np.ndarray  # [series]: microseconds from the start of a weekday or month to its stamp

    def stamps(self, ticks: np.ndarray, series: np.ndarray) -> np.ndarray:
        if self.units[0] == NUMBER:
            return ticks
        stamps, months, weekdays = ticks.astype(TICK), self.units[series] == MONTH, self.units[series] == WEEKDAY
        stamps[months] = ticks[months].astype("datetime64[M]")
        stamps[weekdays] = np.busday_offset(np.datetime64(MONDAY, "D"), ticks[weekdays])
        return stamps + self.offsets[series].astype("timedelta64[us]")


def calendar_of(dataset: Dataset) -> Calendar:
    ticks, count, ends = as_numbers(dataset.times), len(dataset.sequence_counts), ends_of(dataset.series_lengths)
    if dataset.times.dtype.kind != "M":
        return Calendar(ticks, np.full(count, NUMBER), np.zeros(count, np.int64))
    units = np.full(count, MICROSECOND)
    _find_units(ticks, ends, units)
    offsets = np.where(units == WEEKDAY, ticks[ends[:-1]] % DAY, 0)
    if (units != MICROSECOND).any():
        _count_weekdays(ticks := ticks.copy(), ends, units)
    for series in np.flatnonzero(units == MONTH):
        own = ticks[ends[series] : ends[series + 1]]
        if months := _in_months(own.tobytes()):
            own[:], offsets[series] = months
        else:
            units[series] = MICROSECOND
    return Calendar(as_numbers(ticks), units, offsets)


def in_words(step: float, unit: int) -> str:
    name = {NUMBER: "", WEEKDAY: "weekday", MONTH: "month"}.get(unit)
    if name is None:
        name = next((name for name, span in SPANS.items() if step % span == 0), "second")
        step /= SPANS[name]
    return f"{step:.6g} {name}{'s' if name and step != 1 else ''}".strip()


@compiled
def _find_units(ticks: np.ndarray, ends: np.ndarray, units: np.ndarray) -> None:
    """Marks the series that count weekdays, and those that may count months."""
    for series in range(len(units)):
        own = ticks[ends[series] : ends[series + 1]]
        weekdays, months, daily, weeks = True, True, False, False
        for row in range(len(own)):
            day, apart = own[row] // DAY - MONDAY, own[row] - own[max(row - 1, 0)]
            weekdays &= apart % DAY == 0 and day % 7 < 5
            months &= apart % DAY == 0 and not 0 < abs(apart) < SHORTEST_MONTH * DAY
            if not (weekdays or months):
                break
            daily |= apart == DAY
            weeks |= day // 7 != (own[0] // DAY - MONDAY) // 7
        if months or (weekdays and daily and weeks):
            units[series] = MONTH if months else WEEKDAY


@compiled
def _count_weekdays(ticks: np.ndarray, ends: np.ndarray, units: np.ndarray) -> None:
    for series in range(len(units)):
        for row in range(ends[series], ends[series + 1] if units[series] == WEEKDAY else 0):
            day = ticks[row] // DAY - MONDAY
            ticks[row] = day - 2 * (day // 7)


@lru_cache(maxsize=1)  # a series often has the same stamps as the one before
def _in_months(stored: bytes) -> tuple[np.ndarray, int] | None:
    """The ticks and the offset, if these stamps, which share a time of day, come one to a month."""
    stamps = np.frombuffer(stored, TICK)
    days, months = stamps.astype("datetime64[D]"), stamps.astype("datetime64[M]")
    for counted in (months, months + 1):  # a fixed day from the month's start, or from its end
        if ((offsets := as_numbers(stamps - counted)) == offsets[0]).all():
            return counted.astype(np.int64), offsets[0]
    apart = np.diff(np.unique(days)).astype(int)
    uneven = len(apart) > 2 and apart.min() >= SHORTEST_MONTH and np.gcd.reduce(apart) == 1  # such as last weekdays
    if not uneven or len(np.unique(months)) <= len(apart):
        return None
    day, clock = divmod(np.sort(as_numbers(stamps - months))[len(days) // 2], DAY)
    return months.astype(np.int64), min(day, 27) * DAY + clock
