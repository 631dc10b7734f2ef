"""The period of the season that `auto` tries."""

import math

import numpy as np
import scipy

from gpuhmm.data.dataset import Dataset, ranges

FEWEST_CYCLES = 8
LINE_SHARE = 0.85  # of the power in the octave about it; one in 500 series of plain regimes reaches that by chance
PADDING = 4  # frequencies for each of the periodogram's
MOST_ERRORS = 3  # standard errors, by which a period may differ from a whole number and be taken for it


def season_period(series: Dataset) -> float:
    """That of the strongest line in the spectrum of a series of one column, or 0 if it has none.

    The sequences are laid over one another, so each must start at the same phase.
    """
    values = series.values[:, 0]
    seen = np.isfinite(values)
    if len(series.columns) > 1 or not seen.any() or series.lengths.max() < 2 * FEWEST_CYCLES:
        return 0
    steps = ranges(0 * series.lengths, series.lengths)[seen]
    centred = values[seen] - values[seen].mean()
    span = int(series.lengths.max())
    size = scipy.fft.next_fast_len(PADDING * span)
    power = np.abs(scipy.fft.rfft(np.bincount(steps, centred), size)) ** 2
    places = np.arange(math.ceil(FEWEST_CYCLES * size / span), len(power))
    totals = np.cumsum(power) * span / size
    octaves = totals.take((places * 2**0.5).astype(int), mode="clip") - totals[(places / 2**0.5).astype(int)]
    lines = places[power[places] > LINE_SHARE * octaves]
    return _refined(steps, centred, lines[power[lines].argmax()] / size, 1 / size) if len(lines) else 0


def _refined(steps: np.ndarray, values: np.ndarray, near: float, reach: float) -> float:
    """The period of the sinusoid that fits best, within `reach` of the frequency `near`."""

    def misfit(frequency: float) -> float:
        angles = 2 * np.pi * frequency * steps
        terms = np.column_stack([np.cos(angles), np.sin(angles), np.ones(len(steps))])
        return float(((values - terms @ np.linalg.lstsq(terms, values)[0]) ** 2).sum())

    best = scipy.optimize.minimize_scalar(misfit, bounds=(near - reach, near + reach), options={"xatol": 1e-5 * reach})
    period = max(1 / best.x, 2)
    is_whole = misfit(1 / round(period)) <= best.fun * (1 + MOST_ERRORS**2 / len(steps))
    return round(period) if is_whole else float(f"{period:.6g}")
