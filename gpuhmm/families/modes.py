"""Whether a series switches between separate modes, judged from its values before any sampling."""

import math

import numpy as np
import scipy

from gpuhmm.families import scaling

BINS = 256
LEAST_TRIPLES = 5  # of neighbouring values, for a correlation between jumps


def level_switches(values: np.ndarray) -> int:
    """How often they change mode. It is 0 for a walk, whose modes are only chance."""
    correlation, count = jump_correlation(values)
    return _switches(values[np.isfinite(values)]) if -1 < correlation < -3 / math.sqrt(count) else 0


def jump_correlation(values: np.ndarray) -> tuple[float, int]:
    """The correlation of successive jumps that are too small to be switches, and how many pairs there are.

    It is −1 if they are too few.
    """
    jumps = np.diff(values)
    if not (moving := np.abs(jumps) > 0).any():
        return -1, 1
    jumps[np.abs(jumps) > 2.5 / 0.675 * quantiles(np.abs(jumps[moving]), 0.5)[0]] = np.nan
    first, second = (part[np.isfinite(jumps[1:] + jumps[:-1])] for part in (jumps[:-1], jumps[1:]))
    scale = (first @ first + second @ second) / 2
    if len(first) < max(LEAST_TRIPLES, np.isfinite(values).sum() / 3) or not scale:
        return -1, 1
    return float(first @ second / scale), len(first)


def _switches(values: np.ndarray) -> int:
    """The number of switches between separate modes, if those are visited again and again, and otherwise 0."""
    bins, heights, _ = histogram(values, scaling.usual_jump(values), 1 / 4)
    peaks = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    valleys = (heights + 2 * np.sqrt(heights) < 0.7 * peaks) & (heights <= scipy.ndimage.minimum_filter1d(heights, 9))
    modes = np.cumsum(valleys)[bins]
    return count if (count := int((np.diff(modes) != 0).sum())) >= 4 * len(np.unique(modes)) else 0


def quantiles(values: np.ndarray, *levels: float) -> np.ndarray:
    """NumPy's own takes ten times as long for a short series."""
    return np.interp(np.multiply(levels, len(values) - 1), np.arange(len(values)), np.sort(values))


def histogram(values: np.ndarray, noise: float, smoothing: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Each value's bin, the counts smoothed over so much of the noise, and the noise in bins."""
    low, high = quantiles(values, 0.02, 0.98)
    width = max((high - low + 16 * noise) / BINS, noise / 8)
    bins = np.clip((scaling.untied(values) - low + 8 * noise) / width, 0, BINS - 1).astype(int)
    reach = max(noise / width, 1)
    counts = np.bincount(bins, minlength=BINS).astype(float)
    return bins, scipy.ndimage.gaussian_filter1d(counts, smoothing * reach), reach
