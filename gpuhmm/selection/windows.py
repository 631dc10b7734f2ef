"""The width of the windows that `auto` tries."""

import math

import numpy as np

from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.families.windowed import LEAST_WINDOWS, Windowed

NARROWEST = 8  # steps
USUAL_WINDOWS = 150  # in a series with no dominant oscillation
SLOWEST = 30  # cycles in the series; fewer are its regimes or its drift
LEAST_CYCLES = 33  # so that the flank of a drift's spectrum isn't taken for a peak
SHORTEST_PERIOD = 3  # steps
IN_A_SEQUENCE = 2  # windows, at least, in a sequence of the usual length


def usual_width(series: Dataset) -> int:
    """Whole periods of the dominant oscillation, or else a 150th of the series. It is 0 if too few windows fit."""
    steps = int((~np.isnan(series.values).all(axis=1)).sum())
    if steps < NARROWEST * LEAST_WINDOWS:
        return 0
    widest = int(np.average(series.lengths, weights=series.lengths)) // IN_A_SEQUENCE
    period = _dominant_period(series)
    if SHORTEST_PERIOD < period < min(steps / LEAST_CYCLES, widest):
        width = round(period * math.ceil(NARROWEST / period))
    else:
        width = max(NARROWEST, min(steps // USUAL_WINDOWS, widest))
    return width if Windowed(width).usable(series).sum() >= LEAST_WINDOWS else 0


def _dominant_period(series: Dataset) -> float:
    """At the peak of the periodogram of the first column that varies. A gap is at its sequence's mean."""
    seen = ~np.isnan(series.values)
    values = np.where(seen, series.values, 0)
    starts = starts_of(series.lengths)
    means = np.add.reduceat(values, starts) / np.maximum(np.add.reduceat(seen, starts, dtype=int), 1)
    centred = seen * (values - np.repeat(means, series.lengths, axis=0))
    varies = np.fmax.reduce(series.values) > np.fmin.reduce(series.values)
    amplitudes = np.abs(np.fft.rfft(centred[:, varies.argmax()]))
    return len(values) / (SLOWEST + int(amplitudes[SLOWEST:].argmax()))
