"""One series' time step, and the steps between its rows. `inner` marks those that have a next in their sequence."""

from typing import NamedTuple

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.data import calendars
from gpuhmm.data.calendars import COINCIDENCE, DAY, ahead_of_utc
from gpuhmm.data.digits import TICK
from gpuhmm.data.timestamps import as_numbers

SPARSEST, FREE_STEPS = 20, 1000  # steps a row, and steps besides; a sparser series has a stray stamp


class Grid(NamedTuple):
    ticks: np.ndarray  # [row]: numbers, microseconds or months
    step: float  # in ticks
    grain: int  # that all gaps are multiples of, or 0
    slots: np.ndarray  # [row]: steps on the clock, closed or not
    closed: np.ndarray  # [slot of the week]
    advances: np.ndarray  # [row]: open steps to the next row
    stray: int  # a row that is off the grid, or 0
    zone: str | None  # whose clock the slots follow
    in_month: int | None  # if the ticks are months, the microseconds from their starts to the stamps

    def skipped(self, advances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each step that these advances pass over, the row before it and its stamp, as a number."""
        rows, ahead = _passed(self.slots, self.closed, advances)
        offsets = np.rint(ahead * (self.step / self.grain)) * self.grain if self.grain else ahead * self.step
        ticks = self.ticks[rows] + offsets.astype(self.ticks.dtype)
        if self.zone:
            ticks += ahead_of_utc(self.ticks[rows], self.zone) - ahead_of_utc(ticks, self.zone)
        return rows, ticks if self.in_month is None else as_numbers(ticks.view("M8[M]").astype(TICK)) + self.in_month


def find_grid(timestamps: np.ndarray, inner: np.ndarray, strict: bool = True) -> Grid:
    """The stamps' common step, or else their usual gap. If `strict`, a step that is mostly skipped won't do."""
    ticks, in_month = calendars.in_months(timestamps, inner) or (as_numbers(timestamps), None)
    dated, (least, grain, count) = timestamps.dtype.kind == "M" and in_month is None, _gaps(ticks, inner)
    day = DAY if dated else calendars.day_of_epoch(ticks[0])
    if not count or (grain and timestamps.dtype.kind != "M" and count * np.log(grain) < np.log(COINCIDENCE)):
        grain = 1

    def on(step: float, zone: str | None = None) -> Grid:
        slots = _slots(ticks + ahead_of_utc(ticks, zone) if zone else ticks, step)
        daily = int(day / step) if day % step == 0 and day / step <= min(86_400, SPARSEST * len(ticks)) else 0
        closed = calendars.closed_slots(slots, inner, daily) if daily else np.zeros(1, bool)
        advances = calendars.open_steps(slots, inner, closed)
        return Grid(ticks, step, grain, slots, closed, advances, _stray(advances, inner, strict), zone, in_month)

    grids = [on(float(grain))] if grain else []
    # A few gaps of a few steps each are alike by chance.
    if not grids or (count and least > grain and (grids[0].stray or (dated and (count > 8 or least > 4 * grain)))):
        gaps = np.diff(ticks)[inner[:-1]].astype(float)
        if usual := _usual_gap(gaps, np.median(gaps)) or _usual_gap(gaps, least):
            grids.append(on(calendars.rounded(usual, day)))
        grids = grids or [on(least)._replace(stray=int(np.flatnonzero(inner)[gaps.argmax()]) + 1)]
    best = min(grids, key=_cost) if grids[1:] else grids[0]
    shifting = dated and len(best.closed) > 7 and best.advances.max() > 1  # trading hours in UTC move with summer time
    return min(best, *(on(best.step, zone) for zone in calendars.SUMMER_TIMES), key=_cost) if shifting else best


def _cost(grid: Grid) -> tuple[bool, int]:
    return bool(grid.stray), grid.advances.sum()


def _usual_gap(gaps: np.ndarray, guess: float) -> float | None:
    """The mean of the gaps near the guess, if the others are near its multiples. An outage may end at any time."""
    near = gaps[np.abs(gaps - guess) < 0.35 * guess]
    steps = gaps / (near.mean() if len(near) else guess)
    errors = np.abs(steps - np.rint(steps))[steps < 3.5]
    return near.mean() if len(near) and errors.mean() < 0.15 and (errors > 0.26).mean() <= 0.05 else None


@compiled
def _gaps(ticks: np.ndarray, inner: np.ndarray) -> tuple[float, int, int]:
    """The least, the greatest common divisor if they are whole, and their number."""
    least, grain, whole, count = np.inf, 0, True, 0
    for row in range(len(ticks) - 1):
        gap, count = ticks[row + 1] - ticks[row], count + inner[row]
        if inner[row] and gap != least:
            least, grain, whole = min(least, gap), np.gcd(grain, int(gap)), whole and gap == int(gap)
    return least, grain * whole, count


@compiled
def _slots(ticks: np.ndarray, step: float) -> np.ndarray:
    """Each gap is rounded alone, so that a clock may drift."""
    slots = np.full(len(ticks), int(ticks[0] // step))
    for row in range(1, len(ticks)):
        slots[row] = slots[row - 1] + int(np.rint(min((ticks[row] - ticks[row - 1]) / step, 1e15)))
    return slots


@compiled
def _stray(advances: np.ndarray, inner: np.ndarray, strict: bool) -> int:
    """A row that shares a step; or the row after the widest gap, if that is vast or few gaps are of one step."""
    total, widest, excess = 0.0, 0, 0.0
    for row, advance in enumerate(advances):
        if advance < 1:
            return row + 1
        total, widest = total + advance, row if advance > advances[widest] else widest
        excess += min(max(advance - 2, 0.25), 3) if advance > 1 else -4 * inner[row]  # it grows if over 73% are missing
    return widest + 1 if total > SPARSEST * len(advances) + FREE_STEPS or (strict and excess > 10) else 0


@compiled
def _passed(slots: np.ndarray, closed: np.ndarray, advances: np.ndarray) -> np.ndarray:
    """The row before each open slot that is passed over, and how many slots before."""
    found, place = np.empty((2, advances.sum() - len(advances)), np.int64), 0
    for row, advance in enumerate(advances):
        ahead = 0
        while advance > 1:
            ahead += 1
            if not closed[(slots[row] + ahead) % len(closed)]:
                found[0, place], found[1, place], place, advance = row, ahead, place + 1, advance - 1
    return found
