"""Paths that keep to the allowed moves and the known states."""

import numpy as np

from gpuhmm.compiling import compiled


@compiled
def nearest_allowed(
    labels: np.ndarray, known: np.ndarray, lengths: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, int]:
    """The one that differs from `labels` at the fewest steps, and −1; or if there is none, the step at fault."""
    count, path, first = allowed.shape[1], labels.copy(), 0
    for length in lengths:
        sources, costs = np.zeros((length, count), np.int16), np.zeros(count)
        for step in range(length):
            arriving = np.full(count, np.inf)
            for k in range(count):
                for j in range(count if known[first + step] in (-1, k) else 0):
                    cost = costs[j] + (labels[first + step] != k)
                    if allowed[j + 1 if step else 0, k] and cost < arriving[k]:
                        arriving[k], sources[step, k] = cost, j
            costs = arriving
            if costs[costs.argmin()] == np.inf:
                return path, first + step
        state = costs.argmin()
        for step in range(length - 1, -1, -1):
            path[first + step], state = state, sources[step, state]
        first += length
    return path, -1
