"""Months, whose lengths vary; and the hours and weekdays at which a series is never observed, which aren't steps."""

import math

import numpy as np
import pandas as pd

from gpuhmm.compiling import compiled
from gpuhmm.data.digits import TICK
from gpuhmm.data.timestamps import as_numbers

DAY = 86_400_000_000
SHORTEST_MONTH = 25  # days between such dates as the last weekdays of two months
COINCIDENCE = 100  # a pattern in the stamps counts if the odds that it is chance are 1 in this
SUMMER_TIMES = ("America/New_York", "Europe/London", "Australia/Sydney")  # most others change with one of these


def in_months(timestamps: np.ndarray, inner: np.ndarray) -> tuple[np.ndarray, int] | None:
    """The months and the offset from their starts, if these are dates that come one to a month."""
    if (
        timestamps.dtype.kind != "M"
        or (np.diff(as_numbers(timestamps[:9]))[inner[:9][:-1]] < SHORTEST_MONTH * DAY).any()
    ):
        return None
    days, months = timestamps.astype("datetime64[D]"), timestamps.astype("datetime64[M]")
    late = (days[0] - months[0]).astype(int) > 28
    for counted in (months + late, months + 1 - late):  # a fixed day from the month's start, or from its end
        if ((offsets := as_numbers(timestamps - counted)) == offsets[0]).all():
            return as_numbers(counted), offsets[0]
    apart = np.diff(np.unique(days)).astype(int)
    uneven = len(apart) > 2 and apart.min() >= SHORTEST_MONTH and np.gcd.reduce(apart) == 1  # such as last weekdays
    if not uneven or len(np.unique(months)) <= len(apart):
        return None
    day, clock = divmod(np.sort(as_numbers(timestamps - months))[len(days) // 2], DAY)
    return as_numbers(months), min(day, 27) * DAY + clock


def day_of_epoch(tick: float) -> int:
    """A day's length if this number may be seconds since 1970, or thousandths of them and so on; or else 0."""
    return next((86_400 * scale for scale in (1, 10**3, 10**6, 10**9) if 5e8 * scale < tick < 4e9 * scale), 0)


def rounded(step: float, day: int) -> float:
    """To whole days or a whole part of one, if that is near."""
    whole = step if not day else day / round(day / step) if step < day else float(day * round(step / day))
    return whole if abs(whole - step) < 0.03 * step else step


def ahead_of_utc(ticks: np.ndarray, zone: str) -> np.ndarray:
    return pd.DatetimeIndex(ticks.view(TICK), tz="UTC").tz_convert(zone).tz_localize(None).asi8 - ticks


@compiled
def closed_slots(slots: np.ndarray, inner: np.ndarray, daily: int) -> np.ndarray:
    """Of a week with `daily` slots a day, from a Thursday as in 1970: those that are skipped too often for chance."""
    closed, week, reopenings = np.zeros(1, np.bool_), np.arange(7 * daily), np.zeros(daily)
    weekend = weeks = adjacent = False
    for row, advance in enumerate(open_steps(slots, inner, closed)):
        if advance > 1:
            reopenings[slots[row + 1] % daily] += min(advance, daily)
        weekend, adjacent = weekend or (slots[row] + 3) % 7 > 4, adjacent or (inner[row] and advance == 1)
        weeks = weeks or (slots[row] + 3) // 7 != (slots[0] + 3) // 7
    if daily == 1 and adjacent and weeks and not weekend:  # so common that it needs no evidence
        closed = (week + 3) % 7 > 4
    elif daily > 1:
        hours = _skips(slots, inner, daily) > 1
        closed = _unless_chance(slots, inner, closed, hours[week % daily], _log_choices(daily, hours.sum()))
    opening = reopenings.argmax()  # a trading day may span midnight
    days = _skips((slots - opening) // daily, inner, 7) > (0 if len(closed) > 7 else 1)
    more = closed[week % len(closed)] | days[(week - opening) // daily % 7]
    same = more.sum() == closed.sum()
    return closed if same else _unless_chance(slots, inner, closed, more, _log_choices(7, days.sum()))


@compiled
def open_steps(slots: np.ndarray, inner: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """The steps from each row to the next, less the closed ones."""
    advances, before, week = np.ones(len(slots), np.int64), np.cumsum(closed), len(closed)
    for row in range(len(slots) - 1):
        start, stop = slots[row], slots[row + 1]
        if inner[row] and stop - start != 1:
            shut = (stop // week - start // week) * before[-1] + before[stop % week] - before[start % week]
            advances[row] = stop - start - shut
    return advances


@compiled
def _skips(slots: np.ndarray, inner: np.ndarray, period: int) -> np.ndarray:
    """For each slot of the period that is never observed, how many gaps pass over it."""
    changes, unseen = np.zeros(2 * period, np.int64), np.ones(period, np.int64)
    for row, slot in enumerate(slots):
        unseen[slot % period] = 0
        if inner[row] and slots[row + 1] - slot > 1:
            changes[(slot + 1) % period] += 1
            changes[(slot + 1) % period + min(slots[row + 1] - slot - 1, period)] -= 1
    passes = np.cumsum(changes)
    return (passes[:period] + passes[period:]) * unseen


@compiled
def _unless_chance(slots: np.ndarray, inner: np.ndarray, old: np.ndarray, new: np.ndarray, ways: float) -> np.ndarray:
    """The new closed slots, unless rows lost at random might leave as many empty, in one of exp(`ways`) ways."""
    before, after = open_steps(slots, inner, old).sum(), open_steps(slots, inner, new).sum()
    chance = ways + _log_choices(after, len(slots)) - _log_choices(before, len(slots))
    return new if chance < -math.log(COINCIDENCE) else old


@compiled
def _log_choices(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)
