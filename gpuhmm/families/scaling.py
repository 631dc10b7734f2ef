"""Robust measures of a continuous series, which set its units and its default priors."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from gpuhmm.errors import SeriesError

NORMAL_SPAN = 3.29  # between a standard normal's 5% and 95% points
NORMAL_STEP = 0.954  # the median distance between two standard normal draws
LAGS = 6
WINDOWS = 100
GOLDEN = (5**0.5 - 1) / 2  # its multiples' fractions fill an interval evenly
FINEST = 1000  # the most that a series' spread is taken to be, over its noise
FINEST_AMONG_MEMBERS = 100_000  # their baselines add to the spread, and this is what float32 can hold
FARTHEST = 1e15  # spreads from the centre; squares of more would overflow float32


class Scales(NamedTuple):
    """Each is [column]."""

    centre: np.ndarray
    spread: np.ndarray  # of the whole series
    noise: np.ndarray  # a guess at the spread within a state
    resolution: np.ndarray  # the step that values were rounded to, or 0


def measure(values: np.ndarray, ordered: bool, units: np.ndarray, finest: float = FINEST) -> Scales:
    """A column that never varies has no spread, and takes its entry of `units` if that is not 0.

    Otherwise it takes a tenth of its last digit, or for a single value, its own size.
    """
    columns = (column[~np.isnan(column)] for column in values.T)
    pairs = zip(columns, units, strict=True)
    return Scales(*np.array([_measure_column(column, ordered, unit, finest) for column, unit in pairs]).T)


def beside(scales: Scales, values: np.ndarray, regressors: np.ndarray, ordered: bool) -> Scales:
    """One column's, with the noise left by regressions over short windows, which mostly lie within one state."""
    width = 2 * regressors.shape[1] + 8 if ordered else len(values)
    if not regressors.shape[1] or len(values) < max(width, regressors.shape[1] + 3):
        return scales
    starts = np.unique(np.linspace(0, len(values) - width, min(WINDOWS, len(values) // width)).astype(int))
    windows = starts[:, None] + np.arange(width)
    design = regressors[windows] / (regressors.std(axis=0) + 1e-300)
    design, targets = (one - one.mean(axis=1, keepdims=True) for one in (design, values[:, None][windows]))
    residuals = targets - design @ (np.linalg.pinv(design, 1e-9) @ targets)
    sds = np.sqrt((residuals**2).sum(axis=(1, 2)) / (width - regressors.shape[1] - 1))
    noise = np.median(sds) / (1 if ordered else 3)
    return scales._replace(noise=np.clip(noise, scales.spread / FINEST, scales.noise)) if noise else scales


def standardise(values: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    standard = (values - centre) / spread
    if (np.abs(standard) > FARTHEST).any():
        raise SeriesError(f"a value is over {FARTHEST:g} times the series' spread from its median")
    return standard


def log_offset(standard: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """For each step: the Jacobian of standardising, and the normal density's constant."""
    return -(~np.isnan(standard) * np.log(spread * np.sqrt(2 * np.pi))).sum(axis=1)


def _measure_column(values: np.ndarray, ordered: bool, unit: float, finest: float) -> tuple[float, float, float, float]:
    if not len(values):
        return 0.0, unit or 1.0, (unit or 1.0) / 2, 0.0
    ranked = np.sort(values)
    margin = round(0.05 * (len(ranked) - 1))
    centre = ranked[len(ranked) // 2]
    resolution = resolution_of(ranked)
    spread = (ranked[-1 - margin] - ranked[margin]) / NORMAL_SPAN or _tied_spread(values, centre, unit)
    if not 1e-150 < spread < 1e150:
        raise SeriesError(f"its spread, {spread:g}, is outside 1e-150 to 1e150; rescale it")
    noise = np.clip(_least_jump(values) / NORMAL_STEP, spread / finest, spread) if ordered else spread / 3
    return centre, spread, noise, resolution


def _tied_spread(values: np.ndarray, centre: float, unit: float) -> float:
    """The spread of values that are nearly all at their centre."""
    if len(distances := np.sort(np.abs(values[values != centre] - centre))):
        return distances[len(distances) // 2]
    return unit or (_last_digit(centre) / 10 if len(values) > 1 else abs(centre) or 1.0)


def usual_jump(values: np.ndarray) -> float:
    """A guess at the spread within a state, which is never 0."""
    jump = _least_jump(values) / NORMAL_STEP if len(values) > 1 else np.inf
    return min(jump, values.std()) if 0 < jump < np.inf else 1.0


def untied(values: np.ndarray) -> np.ndarray:
    """With equal values spread evenly over the gap to the nearest other, so that rounding makes no valleys."""
    if not 0 < np.count_nonzero(np.diff(np.sort(values))) < len(values) - 1:
        return values
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    gaps = np.diff(distinct)
    widths = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)) * (counts > 1)
    return values + widths[places] * (np.arange(len(values)) * GOLDEN % 1 - 0.5)


def _last_digit(value: float) -> float:
    """The place of the last digit when the value is written to at most twelve figures, and at least one decimal."""
    place = Decimal(f"{value:.12g}").normalize().as_tuple().exponent
    return max(10.0 ** min(int(place), -1), 1e-12 * abs(value))


def _least_jump(values: np.ndarray) -> float:
    """The usual distance between values a few steps apart: one step for persistent data, or a cycle's length."""
    usual = np.inf
    for lag in range(1, min(LAGS, 1 + len(values) // 50) + 1):
        jumps = np.abs(values[lag:] - values[:-lag])
        jumps = jumps[jumps > 0]
        if np.count_nonzero(jumps < usual) > (middle := len(jumps) // 2):
            usual = np.partition(jumps, middle)[middle]
    return usual


def resolution_of(ranked: np.ndarray) -> float:
    """The usual gap between neighbours that both repeat, or else the least gap, if most values are on its grid."""
    firsts = np.flatnonzero(np.diff(ranked, prepend=-np.inf))
    if len(firsts) == len(ranked):
        return 0.0
    distinct = ranked[firsts]
    counts = np.diff(firsts, append=len(ranked))
    gaps = np.diff(distinct)
    ties = np.minimum(counts[1:], counts[:-1]) - 1
    order = np.argsort(gaps)
    usual = [gaps[order][np.searchsorted(np.cumsum(ties[order]), ties.sum() / 2)]] if ties.any() else []
    for step in usual + ([gaps.min()] if len(gaps) > 1 else []):  # any two values lie on a grid
        multiples = (distinct - distinct[np.argmax(counts)]) / step
        if counts[np.abs(multiples - np.rint(multiples)) < 0.01].sum() >= 0.9 * len(ranked):
            return float(step)
    return 0.0
