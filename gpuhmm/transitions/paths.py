"""Paths of a Markov chain whose transition probabilities are given: the likeliest, and simulated ones."""

import numpy as np

from gpuhmm.compiling import compiled

IMPOSSIBLE = -1e6  # stands for a log density of −∞ in a running sum


@compiled
def viterbi(
    start: np.ndarray, transitions: np.ndarray, densities: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, int]:
    """The likeliest path, and −1; or if no path is possible, the first step that none can reach.

    All are logs. `transitions` is [step, from, to] for the transition into each step, or one matrix for all.
    """
    count = len(start)
    path = np.zeros(len(densities), np.int64)
    first = 0
    for length in lengths:
        sources = np.zeros((length, count), np.int16)
        best = start + densities[first]
        for step in range(length):
            if step:
                matrix = transitions[(first + step) % len(transitions)]
                arriving = np.full(count, -np.inf)
                for k in range(count):
                    for j in range(count):
                        log = best[j] + matrix[j, k] + densities[first + step, k]
                        if log > arriving[k]:
                            arriving[k] = log
                            sources[step, k] = j
                best = arriving
            if best[best.argmax()] == -np.inf:
                return path, first + step
        state = best.argmax()
        for step in range(length - 1, -1, -1):
            path[first + step] = state
            state = sources[step, state]
        first += length
    return path, -1


def nearest_allowed(
    path: np.ndarray, known: np.ndarray, lengths: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, int]:
    """As `viterbi`, for the path that keeps to the allowed transitions and the known states with the fewest changes."""
    states = np.arange(allowed.shape[1])
    logs = np.where(allowed, 0, -np.inf)
    possible = (known[:, None] < 0) | (known[:, None] == states)
    return viterbi(logs[0], logs[None, 1:], np.where(possible, -1.0 * (path[:, None] != states), -np.inf), lengths)


@compiled
def simulate(
    k: np.ndarray, matrices: np.ndarray, used: np.ndarray, states: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """[step, path]: the states that follow these, which are numbered through several draws of `k` states each.

    Each row of `matrices` has every draw's matrix end to end, and `used` says which row each step takes. `levels` has
    a uniform number for each step and path.
    """
    bounds = np.empty(matrices.shape)  # each row's distribution function
    rows = np.empty((k.sum(), 3), np.uint64)  # each state's first cell, its draw's first state, and that draw's K
    first = cell = 0
    for size in k:
        for state in range(first, first + size):
            rows[state, 0] = cell
            rows[state, 1] = first
            rows[state, 2] = size
            for matrix in range(len(matrices)):
                total = 0.0
                for index in range(cell, cell + size):
                    total += matrices[matrix, index]
                    bounds[matrix, index] = total
                for index in range(cell, cell + size):
                    bounds[matrix, index] /= total
            cell += size
        first += size
    found = np.empty(levels.shape, np.int64)
    for step in range(len(levels)):
        before = found[step - 1] if step else states
        own = bounds[used[step]]
        for path in range(len(states)):
            row = rows[np.uint64(before[path])]
            following = row[1]
            for index in range(row[0], row[0] + row[2] - np.uint64(1)):
                following += np.uint64(own[index] <= levels[step, path])
            found[step, path] = following
    return found


@compiled
def viterbi_of_visits(
    start: np.ndarray, jumps: np.ndarray, densities: np.ndarray, whole: np.ndarray, cut: np.ndarray
) -> np.ndarray:
    """One sequence's likeliest path, where a visit's length has a log-concave distribution. All are logs.

    `whole` is [state, length − 1]. `cut` is the same for a visit that is cut off by the start, the end, or both.
    """
    steps, count = densities.shape
    sums = np.zeros((count, steps + 1))
    entries = np.full((count, steps + 1), -np.inf)  # the best path that enters a state at a step, less its `sums`
    sources = np.zeros((count, steps + 1), np.int64)
    begun = np.zeros((count, steps + 1), np.int64)  # where the best visit that ends before a step began
    earliest = np.ones(count, np.int64)  # concavity means that the best beginning never moves back
    exits = np.zeros(count)
    for stop in range(1, steps + 1):
        is_last = stop == steps
        for k in range(count):
            sums[k, stop] = sums[k, stop - 1] + max(densities[stop - 1, k], IMPOSSIBLE)
            lengths = cut[1, k] if is_last else whole[k]
            best = -np.inf
            for first in range(1 if is_last else earliest[k], stop):
                if entries[k, first] + lengths[stop - first - 1] > best:
                    best = entries[k, first] + lengths[stop - first - 1]
                    earliest[k] = first
            from_start = start[k] + cut[2 * is_last, k, stop - 1]
            begun[k, stop] = earliest[k] * (best > from_start)
            exits[k] = max(best, from_start) + sums[k, stop]
        for k in range(count):
            sources[k, stop] = np.argmax(exits + jumps[:, k])
            entries[k, stop] = exits[sources[k, stop]] + jumps[sources[k, stop], k] - sums[k, stop]
    path = np.zeros(steps, np.int64)
    state = np.argmax(exits)
    while steps:
        first = begun[state, steps]
        path[first:steps] = state
        state = sources[state, first]
        steps = first
    return path
