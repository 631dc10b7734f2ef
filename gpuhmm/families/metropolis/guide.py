"""What a split deals its points by, where the family has no statistics: a few features with Student-t densities.

Any deal is valid, and this one needs no parameters. The features are in units of a state's usual spread.
"""

import math

import numpy as np

from gpuhmm.device.intrinsics import Pointer, Vector, floats, fma, inlined, where
from gpuhmm.device.intrinsics.elementary import log2
from gpuhmm.families import scaling

FARTHEST = 1e6
MOST_SLOPES = 3  # that get a feature


def features(
    positions: np.ndarray, regressors: np.ndarray, explained: np.ndarray, switching: np.ndarray
) -> tuple[np.ndarray, float]:
    """The positions less their regression on those `explained`, and the first one's product with the regressors whose
    slopes switch. Also returns the first feature's unit.
    """
    if not len(positions):
        return np.zeros((0, positions.shape[1] + min(switching.sum(), MOST_SLOPES))), 1.0
    design = np.column_stack([np.ones(len(positions)), regressors[:, explained]])
    found = positions - design @ np.linalg.lstsq(design, positions)[0]
    found -= np.median(found, axis=0)
    found = np.hstack([found, found[:, :1] * regressors[:, switching][:, :MOST_SLOPES]])
    units = [scaling.usual_jump(column) for column in found.T]
    return np.clip(found / units, -FARTHEST, FARTHEST), units[0]


# Each feature has the statistics (count, sum, sum of squares) and the coefficients (slope, intercept, peak).


@inlined
def accumulate(statistics: Pointer, observation: Pointer, thread: int, threads: int, guides: int) -> None:
    for index in range(thread, guides, threads):
        value, sums = np.float64(observation[index]), statistics + 3 * index
        if value == value:
            sums[0], sums[1], sums[2] = sums[0] + 1, sums[1] + value, sums[2] + value * value


@inlined
def estimate(statistics: Pointer, coefficients: Pointer, guides: int) -> None:
    for index in range(guides):
        sums, terms = statistics + 3 * index, coefficients + 3 * index
        mean = sums[1] / sums[0] if sums[0] else 0.0
        slope = 0.5 * math.sqrt((sums[0] + 2) / (max(sums[2] - mean * sums[1], 0.0) + 3))
        terms[0], terms[1], terms[2] = slope, -slope * mean, math.log2(slope)


@inlined
def deal_density(coefficients: Pointer, observation: Pointer, guides: int) -> Vector:
    total = floats(0)
    for index in range(guides):
        value, terms = observation[index], coefficients + 3 * index
        distance = fma(value, terms[0], terms[1])
        total += where(value == value, terms[2] - 3 * log2(fma(distance, distance, 1)), 0)
    return total
