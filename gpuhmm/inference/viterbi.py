"""The likeliest whole path."""

import numpy as np

from gpuhmm.compiling import compiled


@compiled
def viterbi(start: np.ndarray, moves: np.ndarray, densities: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """All are logs. `moves` is [step, from, to] for the move into each step, or has one matrix for them all."""
    count, path, first = len(start), np.zeros(len(densities), np.int64), 0
    for length in lengths:
        sources, best = np.zeros((length, count), np.int16), start + densities[first]
        for step in range(1, length):
            matrix, arriving = moves[(first + step) % len(moves)], np.full(count, -np.inf)
            for k in range(count):
                for j in range(count):
                    if best[j] + matrix[j, k] + densities[first + step, k] > arriving[k]:
                        arriving[k], sources[step, k] = best[j] + matrix[j, k] + densities[first + step, k], j
            best = arriving
        state = best.argmax()
        for step in range(length - 1, -1, -1):
            path[first + step], state = state, sources[step, state]
        first += length
    return path
