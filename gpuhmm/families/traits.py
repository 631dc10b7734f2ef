"""What a column's values are, and how its noise behaves. `docs/families.md` has the reasons for these rules."""

import math

import numpy as np
import scipy

from gpuhmm.families import scaling
from gpuhmm.families.codes import MOST_CODES

BINS = 256
LEAST_BEYOND = 4  # counts that a tail would have had beyond the largest, for its absence to mark codes
LEAST_DISPERSION = 0.6  # where a Poisson's is 1
# Independent noise gives successive jumps a correlation of −0.5, an autoregression −(1 − φ)/2, and a random walk 0.
LEAST_CORRELATION, ITS_ERROR = -0.3, 0.6
LEAST_TRIPLES = 5
MOST_PULL, USUAL_PULL = 20, 6  # of steps × (1 − φ), for one walk in a hundred and for the average one
FAST = 0.08  # of the steps, that change mode


def kind_of(values: np.ndarray) -> str:
    """Of observed values: "codes", "counts", "positive", which are crowded against 0, or "continuous"."""
    if len(values) < 3 or values.min() == values.max() or np.abs(values).max() > 1e9:
        return "counts" if len(values) and not values.any() else "continuous"
    if (values != np.rint(values)).any():
        low, middle, high = _quantiles(values, 0.05, 0.5, 0.95)
        skewed = (
            values.min() > 0
            and low < middle / 3
            and high - middle > 3 * (middle - low)
            and not is_correlated(np.log(values))
        )
        return (
            "positive"
            if skewed or (values.min() == 0 and (values == 0).sum() >= max(3, 0.01 * len(values)))
            else "continuous"
        )
    distinct, counts = np.unique(values, return_counts=True)
    step, span = np.gcd.reduce((distinct - distinct[0]).astype(int)), distinct[-1] - distinct[0]
    numbered = len(distinct) <= MOST_CODES and (-1 <= distinct[0] <= 1 or span > 2 * step * len(distinct))
    if numbered and counts[-1] >= 10 and counts[-1] * (values.mean() - distinct[0]) / (span + step) >= LEAST_BEYOND:
        return "codes"
    if not 0 <= distinct[0] <= 10 or (step > 1 and len(distinct) > 2):
        return "continuous"
    sums, jumps = values[1:] + values[:-1], np.diff(values)
    return "counts" if np.minimum(jumps[sums > 0] ** 2 / sums[sums > 0], 9).mean() >= LEAST_DISPERSION else "continuous"


def is_one_hot(rows: np.ndarray) -> bool:
    return bool(
        len(rows) and 1 < rows.shape[1] <= MOST_CODES and np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all()
    )


def is_correlated(values: np.ndarray) -> bool:
    """Whether the noise is. `values` has NaN in gaps and between sequences.

    A lag would misread fast switching between separate modes, and the likelihood would prefer it there.
    """
    correlation, count = _jump_correlation(values)
    return (
        correlation > LEAST_CORRELATION + ITS_ERROR / math.sqrt(count)
        and level_switches(values) < FAST * np.isfinite(values).sum()
    )


def wanders(values: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether it shows no more pull towards its mean than a random walk might, by Dickey and Fuller's statistic."""
    parts = [part[np.isfinite(part)] for part in np.split(values, np.cumsum(lengths)[:-1]) if np.isfinite(part).any()]
    variance = sum(part.var() * len(part) for part in parts) / sum(map(len, parts))
    return bool(
        sum(np.diff(part) @ np.diff(part) for part in parts)
        < 2 * variance * (MOST_PULL + USUAL_PULL * (len(parts) - 1))
    )


def level_switches(values: np.ndarray) -> int:
    """How often they change mode. It is 0 for a walk, whose modes are only chance."""
    correlation, count = _jump_correlation(values)
    return _switches(values[np.isfinite(values)]) if -1 < correlation < -3 / math.sqrt(count) else 0


def _jump_correlation(values: np.ndarray) -> tuple[float, int]:
    """Of successive jumps that are too small to be switches, and how many pairs there are.

    It is −1 if they are too few.
    """
    jumps = np.diff(values)
    if not (moving := np.abs(jumps) > 0).any():
        return -1, 1
    jumps[np.abs(jumps) > 2.5 / 0.675 * _quantiles(np.abs(jumps[moving]), 0.5)[0]] = np.nan
    first, second = (part[np.isfinite(jumps[1:] + jumps[:-1])] for part in (jumps[:-1], jumps[1:]))
    if len(first) < max(LEAST_TRIPLES, np.isfinite(values).sum() / 3) or not (
        scale := (first @ first + second @ second) / 2
    ):
        return -1, 1
    return float(first @ second / scale), len(first)


def _switches(values: np.ndarray) -> int:
    """Between separate modes, if those are visited again and again."""
    bins, heights, _ = _histogram(values, scaling.usual_jump(values), 1 / 4)
    peaks = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    modes = np.cumsum(
        (heights + 2 * np.sqrt(heights) < 0.7 * peaks) & (heights <= scipy.ndimage.minimum_filter1d(heights, 9))
    )[bins]
    return count if (count := int((np.diff(modes) != 0).sum())) >= 4 * len(np.unique(modes)) else 0


def has_outliers(values: np.ndarray) -> bool:
    """Whether some observed values are far both from their neighbours in time, and from wherever values are common."""
    if len(values) < 20:
        return False
    noise = scaling.usual_jump(values)
    bins, heights, reach = _histogram(values, noise, 1 / 2)
    common = np.flatnonzero(heights * reach >= min(max(3, 0.02 * len(values)), heights.max() * reach))
    every = np.arange(BINS)
    after = np.searchsorted(common, every)
    away = np.minimum(*(np.abs(every - common.take(place, mode="clip")) for place in (after, after - 1)))
    far = (away > 3 * reach)[bins]
    if far.sum() < (enough := max(3, 0.001 * len(values))):
        return False
    sudden = np.abs(values - scipy.ndimage.median_filter(values, 5, mode="mirror")) > 3 * noise
    return bool((far & sudden).sum() >= enough)


def _quantiles(values: np.ndarray, *levels: float) -> np.ndarray:
    """NumPy's own takes ten times as long for a short series."""
    return np.interp(np.multiply(levels, len(values) - 1), np.arange(len(values)), np.sort(values))


def _histogram(values: np.ndarray, noise: float, smoothing: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Each value's bin, the counts smoothed over so much of the noise, and the noise in bins."""
    low, high = _quantiles(values, 0.02, 0.98)
    width = max((high - low + 16 * noise) / BINS, noise / 8)
    bins = np.clip((scaling.untied(values) - low + 8 * noise) / width, 0, BINS - 1).astype(int)
    reach = max(noise / width, 1)
    return (
        bins,
        scipy.ndimage.gaussian_filter1d(np.bincount(bins, minlength=BINS).astype(float), smoothing * reach),
        reach,
    )
