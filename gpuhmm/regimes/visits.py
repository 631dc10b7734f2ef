"""From paths through states to visits to regimes."""

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import starts_of
from gpuhmm.regimes.merging import BRIEF
from gpuhmm.results.parameters import Parameters

MINOR, BETWEEN = 0.3, 0.25  # a state's share of its regime, and the share of its transitions that lead to other regimes


def go_betweens(parameters: Parameters, regimes: np.ndarray) -> np.ndarray:
    """Which states are brief and minor, and lie between regimes, as blurred switches and outliers do."""
    assert parameters.transitions is not None
    return _go_betweens(parameters.k, parameters.occupancy.astype(float), parameters.transitions, regimes)


@compiled
def _go_betweens(k: np.ndarray, steps: np.ndarray, transitions: np.ndarray, regimes: np.ndarray) -> np.ndarray:
    between = np.zeros(len(steps), np.bool_)
    first = cell = 0
    for size in k:
        for j in range(size):
            state = first + j
            leaving = crossing = regime_steps = 0.0
            for i in range(size):
                other = first + i
                flow = steps[state] * transitions[cell + j * size + i] + steps[other] * transitions[cell + i * size + j]
                leaving += flow * (i != j)
                crossing += flow * (regimes[other] != regimes[state])
                regime_steps += steps[other] * (regimes[other] == regimes[state])
            brief = 2 * steps[state] < BRIEF * leaving
            minor = steps[state] < MINOR * regime_steps
            between[state] = regimes[state] >= 0 and brief and minor and crossing > BETWEEN * leaving
        first += size
        cell += size * size
    return between


@compiled
def without_go_betweens(
    path: np.ndarray, between: np.ndarray, regimes: np.ndarray, line: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """A step in one takes the state before or after, if that one's regime has a level nearer to its value than its own
    has.
    """
    sums, counts, found = np.zeros(len(regimes)), np.full(len(regimes), 1e-9), path.copy()
    for step, state in enumerate(path):
        if regimes[state] >= 0 and line[step] == line[step]:
            sums[regimes[state]] += line[step]
            counts[regimes[state]] += 1
    for way in (1, -1):
        neighbour = -1
        for step in range(0 if way > 0 else len(path) - 1, len(path) if way > 0 else -1, way):
            neighbour = -1 if starts[step + (way < 0)] else neighbour
            if not between[path[step]]:
                neighbour = path[step] if regimes[path[step]] >= 0 else -1
            elif neighbour >= 0:
                own, other = regimes[found[step]], regimes[neighbour]
                if abs(line[step] - sums[other] / counts[other]) < abs(line[step] - sums[own] / counts[own]):
                    found[step] = neighbour
    return found


def lasting(probabilities: np.ndarray, lengths: np.ndarray, least: int) -> np.ndarray:
    """The labels with the most expected right steps, among those whose visits all last `least` steps, or a whole
    sequence.
    """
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
