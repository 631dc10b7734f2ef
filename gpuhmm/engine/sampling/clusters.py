"""First paths, by k-means on a sample of each series. Both backends start from these."""

import math

import numpy as np

from gpuhmm.backends.layout import PADDING, START_GROUPS
from gpuhmm.backends.purposes import START
from gpuhmm.compiling import compiled
from gpuhmm.device.intrinsics import Stream, inlined, jitted
from gpuhmm.device.variates import uniform

SAMPLE = 128  # points, plus 8 for each cluster
ROUNDS = 3
CANDIDATES = 3  # for each new centre; keeping the best makes k-means++ miss far fewer clusters


@compiled
def cluster_paths(chains: np.ndarray, keys: np.ndarray, lanes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    paths = np.full(chains[-1].path + chains[-1].span, PADDING, np.int16)
    for chain in chains:
        if chain.number >= START_GROUPS and keys[chain.number - START_GROUPS] == keys[chain.number]:
            for position in range(chain.span):
                paths[chain.path + position] = paths[chains[chain.number - START_GROUPS].path + position]
            continue
        points = positions[chain.values : chain.values + chain.span]
        centres = _centres(points, chain.k, (keys[chain.number], 0, START + 0))
        for lane in lanes[chain.first_lane : chain.first_lane + chain.lanes]:
            label = 0
            for position in range(lane.start, lane.start + lane.length):
                label = _nearest(points, position, centres, label)
                paths[chain.path + position] = label
    return paths


@compiled
def _centres(points: np.ndarray, count: int, stream: Stream) -> np.ndarray:
    sample = np.empty(SAMPLE + 8 * count, np.int64)
    for index in range(len(sample)):
        position = int((index + uniform(stream, index, 0)) / len(sample) * len(points))
        for _ in range(len(points)):
            if _is_observed(points, position):
                break
            position = (position + 1) % len(points)
        sample[index] = position
    centres = np.zeros((count, points.shape[1]))
    _seed(points, sample, centres, np.full(len(sample), 1e300), stream)
    for _ in range(ROUNDS):
        sums, counts = np.zeros(centres.shape), np.zeros(centres.shape)
        for position in map(int, sample):
            label = _nearest(points, position, centres, 0)
            for column in range(points.shape[1]):
                if not math.isnan(points[position, column]):
                    counts[label, column] += 1
                    sums[label, column] += points[position, column]
        for label in range(count):
            for column in range(points.shape[1]):
                if counts[label, column]:
                    centres[label, column] = sums[label, column] / counts[label, column]
    return centres


@jitted
def _seed(points: np.ndarray, sample: np.ndarray, centres: np.ndarray, distances: np.ndarray, stream: Stream) -> None:
    for label in range(len(centres)):
        total, best_cost, best = 0.0, math.inf, sample[0]
        for distance in distances:
            total += distance
        for candidate in range(CANDIDATES if label else 1):
            level, chosen = total * uniform(stream, label, candidate + 1), 0
            while chosen < len(sample) - 1 and level >= distances[chosen]:
                level, chosen = level - distances[chosen], chosen + 1
            _place(centres, label, points, sample[chosen])
            cost = 0.0
            for index in range(len(sample)):
                cost += min(distances[index], _distance(points, sample[index], centres, label))
            if cost < best_cost:
                best_cost, best = cost, sample[chosen]
        _place(centres, label, points, best)
        for index in range(len(sample)):
            distances[index] = min(distances[index], _distance(points, sample[index], centres, label))


@inlined
def _place(centres: np.ndarray, label: int, points: np.ndarray, position: int) -> None:
    for column in range(points.shape[1]):
        centres[label, column] = 0 if math.isnan(points[position, column]) else points[position, column]


@inlined
def _is_observed(points: np.ndarray, position: int) -> bool:
    observed = False
    for column in range(points.shape[1]):
        observed |= not math.isnan(points[position, column])
    return observed


@inlined
def _distance(points: np.ndarray, position: int, centres: np.ndarray, label: int) -> float:
    total = 0.0
    for column in range(points.shape[1]):
        gap = points[position, column] - centres[label, column]
        total += 0.0 if math.isnan(gap) else gap * gap
    return total


@inlined
def _nearest(points: np.ndarray, position: int, centres: np.ndarray, label: int) -> int:
    """A tie, as at a missing point, keeps the given label."""
    least = _distance(points, position, centres, label)
    for other in range(len(centres)):
        distance = _distance(points, position, centres, other)
        if distance < least:
            least, label = distance, other
    return label
