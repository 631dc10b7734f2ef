"""Cluster the draws' regimes, with one from each draw in each cluster."""

from functools import partial

import numpy as np
import scipy

from gpuhmm.compiling import compiled

PROBE_WEIGHT = 0.5  # of a probe's probability, beside an observation's standard deviation
ROUNDS = 6
LEAST_VARIANCE = 1e-3  # of a cluster, where 1 is an observation's; keeps a chance agreement from deciding a match


def cluster(points: np.ndarray, pivot: int, scaled: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's regime in each draw, whether each draw matches cleanly, and the clusters' centres.

    `points` is [draw, regime, coordinate]. The first `scaled` coordinates have each cluster's own variance.
    """
    if points.shape[1] == 1:
        return np.zeros((len(points), 1), int), np.ones(len(points), bool), points[pivot]
    centres = points[pivot]
    variances = np.ones_like(centres)
    orders = np.zeros(0, int)
    for _ in range(ROUNDS):
        previous = orders
        costs, orders, clean = _nearest_clusters(points, centres, 1 / variances, np.log(variances).sum(axis=1))
        if not clean.all():
            orders[~clean] = [scipy.optimize.linear_sum_assignment(own.T)[1] for own in costs[~clean]]
        if np.array_equal(orders, previous):
            break
        centres, variances = _moments(points, orders, scaled)
    return orders, clean, centres


@partial(compiled, fastmath={"reassoc", "contract"})  # lets the sum be vectorised
def _nearest_clusters(
    points: np.ndarray, centres: np.ndarray, precisions: np.ndarray, constants: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The costs as [draw, regime, cluster], each cluster's nearest regime, and whether that pairs them all."""
    draws, count, width = points.shape
    costs = np.empty((draws, count, count))
    orders = np.full((draws, count), -1)
    clean = np.ones(draws, np.bool_)
    for draw in range(draws):
        for regime in range(count):
            nearest = 0
            for cluster in range(count):
                cost = constants[cluster]
                for index in range(width):
                    cost += (points[draw, regime, index] - centres[cluster, index]) ** 2 * precisions[cluster, index]
                costs[draw, regime, cluster] = cost
                if cost < costs[draw, regime, nearest]:
                    nearest = cluster
            clean[draw] &= orders[draw, nearest] < 0
            orders[draw, nearest] = regime
    return costs, orders, clean


@compiled
def _moments(points: np.ndarray, orders: np.ndarray, scaled: int) -> tuple[np.ndarray, np.ndarray]:
    draws, count, width = points.shape
    centres = np.zeros((count, width))
    variances = np.full((count, width), PROBE_WEIGHT**2 / 4)
    for cluster in range(count):
        for draw in range(draws):
            point = points[draw, orders[draw, cluster]]
            for index in range(width):
                centres[cluster, index] += point[index] * (1 / draws)
        for index in range(scaled):
            squares = 0.0
            for draw in range(draws):
                squares += (points[draw, orders[draw, cluster], index] - centres[cluster, index]) ** 2
            variances[cluster, index] = squares / draws + LEAST_VARIANCE
    return centres, variances
