"""The likeliest regimes at each step, among those whose visits all last some least time."""

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import starts_of


def lasting(probabilities: np.ndarray, lengths: np.ndarray, least: int) -> np.ndarray:
    """The labels with the most expected right steps. Every visit lasts `least` steps, or else a whole sequence."""
    parts = np.split(np.nan_to_num(probabilities), starts_of(lengths)[1:])
    return np.concatenate(
        [_segment(np.cumsum(np.pad(part, ((1, 0), (0, 0))), axis=0), min(least, len(part))) for part in parts]
    )


@compiled
def _segment(sums: np.ndarray, least: int) -> np.ndarray:
    steps, count = sums.shape[0] - 1, sums.shape[1]
    best, last, began = np.full(steps + 1, -np.inf), np.zeros(steps + 1, np.int64), np.zeros(steps + 1, np.int64)
    heads, starts, best[0] = np.full(count, -np.inf), np.zeros(count, np.int64), 0
    for stop in range(least, steps + 1):
        for label in range(count):
            if best[stop - least] - sums[stop - least, label] > heads[label]:
                heads[label], starts[label] = best[stop - least] - sums[stop - least, label], stop - least
            if heads[label] + sums[stop, label] > best[stop]:
                best[stop], last[stop], began[stop] = heads[label] + sums[stop, label], label, starts[label]
    labels = np.zeros(steps, np.int64)
    while steps:
        for step in range(began[steps], steps):
            labels[step] = last[steps]
        steps = began[steps]
    return labels
