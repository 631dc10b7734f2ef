"""The compiled loops that find each series' time step and fill its gaps. `ends` bound the sequences' rows, from 0."""

import math

import numpy as np

from gpuhmm.compiling import compiled

COINCIDENCE = 100  # whole numbers count in ones, unless the odds that a larger common step is chance are 1 in this
SPARSEST = 20  # steps a row, beyond FREE_STEPS; a sparser series has a stray stamp, or no regular grid
FREE_STEPS = 1000
MOST_SKIPS, ENOUGH_GAPS = 0.97, 40  # where nearly every row skips steps, the common step is an accident
SLACK = 0.01  # of a step, for stamps that were rounded


@compiled
def survey(
    ticks: np.ndarray,
    ends: np.ndarray,
    series_ends: np.ndarray,
    in_ones: np.ndarray,
    steps: np.ndarray,
    lengths: np.ndarray,
    strays: np.ndarray,
) -> None:
    """Sets the last three, which `times.Grid` describes."""
    for series in range(len(steps)):
        start, stop = series_ends[series], series_ends[series + 1]
        _find_step(ticks, ends[start : stop + 1], in_ones[series], steps[series:])
        strays[series] = _measure(ticks, ends[start : stop + 1], steps[series], lengths[start:stop])


@compiled
def _find_step(ticks: np.ndarray, ends: np.ndarray, in_ones: bool, step: np.ndarray) -> None:
    """One series'. It is written, not returned, so that whole numbers never pass through a float."""
    least, common, whole, count = np.inf, 0, True, ends[-1] - ends[0] - (len(ends) - 1)
    for sequence in range(len(ends) - 1):
        previous = ticks[0] * 0
        for row in range(ends[sequence] + 1, ends[sequence + 1]):
            gap = ticks[row] - ticks[row - 1]
            if gap != previous:  # most are alike
                least, common, whole = min(least, gap), math.gcd(common, int(gap)), whole and gap == int(gap)
            previous = gap
    if not whole:
        step[0] = _mean_step(ticks, ends, least)
    elif count and not (in_ones and count * np.log(common) < np.log(COINCIDENCE)):
        step[0] = common


@compiled
def _mean_step(ticks: np.ndarray, ends: np.ndarray, least: float) -> float:
    """It averages out the stamps' rounding."""
    span = count = 0.0
    for sequence in range(len(ends) - 1):
        span += ticks[ends[sequence + 1] - 1] - ticks[ends[sequence]]
        for row in range(ends[sequence] + 1, ends[sequence + 1]):
            count += np.rint((ticks[row] - ticks[row - 1]) / least)
    return span / count


@compiled
def _measure(ticks: np.ndarray, ends: np.ndarray, step: float, lengths: np.ndarray) -> int:
    """Sets the lengths of one series' sequences, and returns a row that puts it off the grid, or 0."""
    stray, widest, widest_row, skips, total = 0, 0.0, 0, 0, 0.0
    for sequence in range(len(lengths)):
        position = 0.0
        for row in range(ends[sequence] + 1, ends[sequence + 1]):
            before, position = position, (ticks[row] - ticks[ends[sequence]]) / step
            if not (stray or (abs(position - np.rint(position)) <= SLACK and position - before > 0.5)):
                stray = row
            if position - before > widest:
                widest, widest_row = position - before, row
            skips += position - before > 1.5
        lengths[sequence], total = np.rint(position) + 1, total + np.rint(position) + 1
    rows = ends[-1] - ends[0]
    uneven = rows - len(lengths) >= ENOUGH_GAPS and skips / (rows - len(lengths)) > MOST_SKIPS
    return stray or (widest_row if uneven or total > SPARSEST * rows + FREE_STEPS else 0)


@compiled
def fill(
    ticks: np.ndarray,
    ends: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    given: tuple[np.ndarray, np.ndarray, np.ndarray],
    filled: tuple[np.ndarray, np.ndarray, np.ndarray],
    gaps: np.ndarray,
) -> None:
    """Copies times, rows and values into sequences with these `starts`, and lists the places that it skips."""
    for sequence, step in enumerate(steps):
        skipped = starts[sequence] - ends[sequence]
        for row in range(ends[sequence], ends[sequence + 1]):
            place = starts[sequence] + int(np.rint((ticks[row] - ticks[ends[sequence]]) / step))
            while row + skipped < place:
                gaps[skipped] = row + skipped
                skipped += 1
            filled[0][place], filled[1][place] = given[0][row], given[1][row]
            for column in range(given[2].shape[1]):
                filled[2][place, column] = given[2][row, column]
