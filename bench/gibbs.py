"""The one-site collapsed Gibbs sampler for the infinite HMM, which is the baseline in the beam sampler's paper.

The rows and emissions are integrated out, and β is kept. It takes `InfiniteHMM`'s priors, without stickiness, for one
sequence of symbols or of Gaussian values.
"""

# ruff: noqa: NPY002  # in compiled code, np.random is Numba's own generator

import math

import numba
import numpy as np

from gpuhmm import InfiniteHMM

ROOM = 200  # states; it raises rather than pass this
MASS, CENTRE, CURVATURE, POWER, PEAK = range(5)  # of a state's predictive density


class Gibbs:
    def __init__(
        self, values: np.ndarray, model: InfiniteHMM, paths: np.ndarray, seed: int = 0, planted: bool = False
    ) -> None:
        """`planted` leaves out that a self-transition into a step adds to the row out of it."""
        family, (alpha, gamma, stickiness) = model.emission, model.concentrations.values()
        assert stickiness.start == 0
        symbols = len(family.symbols) if family.symbolic else 0
        prior = (
            (family.concentration, 0, 0, 0)
            if symbols
            else (family.mean, family.mean_weight, family.shape, family.scale)
        )
        self.paths = paths.astype(np.int64)
        self._fixed = (
            np.asarray(values, float),
            symbols,
            np.array(prior, float),
            np.array([alpha.prior, gamma.prior], float),
            1.0 - planted,
        )
        self._weights = np.zeros((len(paths), ROOM + 1))  # β, with its remainder last
        for weights, path in zip(self._weights, self.paths, strict=True):
            weights[[*np.unique(path), ROOM]] = 1 / (len(np.unique(path)) + 1)
        self._concentrations = np.tile([float(alpha.start), gamma.start], (len(paths), 1))
        _seed(seed)

    def sweep(self) -> None:
        for chain in zip(self.paths, self._weights, self._concentrations, strict=True):
            _sweep(*chain, *self._fixed)


@numba.njit
def _seed(seed):
    np.random.seed(seed)


@numba.njit(error_model="numpy")
def _sweep(path, weights, concentrations, values, symbols, prior, hyperpriors, own_step):
    top = path.max() + 1
    counts, totals = np.zeros((ROOM + 1, ROOM + 1), np.int32), np.zeros(ROOM + 1)  # the last row is the start's
    sums, predictors, chances = np.zeros((ROOM + 1, max(symbols, 3))), np.zeros((ROOM + 1, 5)), np.zeros(ROOM + 1)
    for step, k in enumerate(path):
        counts[path[step - 1] if step else ROOM, k] += 1
        totals[path[step - 1] if step else ROOM] += 1
        _add(sums, k, values[step], 1, symbols)
    for k in range(top + 1):
        _summarise(sums, predictors, k if k < top else ROOM, symbols, prior)
    alpha, gamma = concentrations
    for step, value in enumerate(values):
        before, after = path[step - 1] if step else ROOM, path[step + 1] if step + 1 < len(path) else -1
        _place(counts, totals, before, path[step], after, -1)
        _add(sums, path[step], value, -1, symbols)
        _summarise(sums, predictors, path[step], symbols, prior)
        if predictors[path[step], MASS] == 0:
            weights[ROOM] += weights[path[step]]
            weights[path[step]] = 0
        total = 0.0
        for k in range(top):
            if predictors[k, MASS]:
                chance = (counts[before, k] + alpha * weights[k]) * _density(sums, predictors, k, value, symbols, prior)
                if after >= 0:
                    stays = own_step * (before == k)
                    chance *= (counts[k, after] + alpha * weights[after] + stays * (k == after)) / (
                        totals[k] + alpha + stays
                    )
                total += chance
            chances[k] = total
        new = (
            alpha
            * weights[ROOM]
            * (weights[after] if after >= 0 else 1)
            * _density(sums, predictors, ROOM, value, symbols, prior)
        )
        k = np.searchsorted(chances[:top], np.random.random() * (total + new), side="right")
        if k == top:
            k = np.argmin(predictors[:ROOM, MASS])
            assert predictors[k, MASS] == 0
            top, weights[k] = max(top, k + 1), weights[ROOM] * np.random.beta(1, gamma)
            weights[ROOM] -= weights[k]
        path[step] = k
        _place(counts, totals, before, k, after, 1)
        _add(sums, k, value, 1, symbols)
        _summarise(sums, predictors, k, symbols, prior)
    _update_hierarchy(counts, totals, weights, concentrations, hyperpriors, top)


@numba.njit(inline="always")
def _place(counts, totals, before, k, after, sign):
    counts[before, k] += sign
    totals[before] += sign
    if after >= 0:
        counts[k, after] += sign
        totals[k] += sign


@numba.njit(inline="always")
def _add(sums, k, value, sign, symbols):
    if symbols:
        sums[k, int(value)] += sign
    else:
        sums[k, 0] += sign
        sums[k, 1] += sign * value
        sums[k, 2] += sign * value * value


@numba.njit(inline="always")
def _summarise(sums, predictors, k, symbols, prior):
    count = 0.0
    for index in range(max(symbols, 1)):
        count += sums[k, index]
    predictors[k, MASS] = count
    if not symbols:
        weight, shape = prior[1] + count, prior[2] + count / 2
        centre = (prior[1] * prior[0] + sums[k, 1]) / weight
        curvature = weight / (weight + 1) / (2 * prior[3] + sums[k, 2] + prior[1] * prior[0] ** 2 - weight * centre**2)
        predictors[k, CENTRE], predictors[k, CURVATURE], predictors[k, POWER] = centre, curvature, shape + 0.5
        # For a large shape the series for Γ(x + ½)/Γ(x) is exact to rounding, and much quicker.
        ratio = (
            math.sqrt(shape) * (1 - (1 / 8 - (1 / 128 + 5 / 1024 / shape) / shape) / shape)
            if shape > 300
            else math.exp(math.lgamma(shape + 0.5) - math.lgamma(shape))
        )
        predictors[k, PEAK] = ratio * math.sqrt(curvature)


@numba.njit(inline="always")
def _density(sums, predictors, k, value, symbols, prior):
    if symbols:
        return (sums[k, int(value)] + prior[0]) / (predictors[k, MASS] + symbols * prior[0])
    return predictors[k, PEAK] * math.exp(
        -predictors[k, POWER] * math.log(1 + predictors[k, CURVATURE] * (value - predictors[k, CENTRE]) ** 2)
    )


@numba.njit(error_model="numpy")
def _update_hierarchy(counts, totals, weights, concentrations, hyperpriors, top):
    tables = np.zeros(top)
    for row in range(ROOM + 1):
        for k in range(top if totals[row] else 0):
            for index in range(int(counts[row, k])):
                tables[k] += (
                    index == 0
                    or np.random.random() * (concentrations[0] * weights[k] + index) < concentrations[0] * weights[k]
                )
    concentrations[0] = _concentration(concentrations[0], hyperpriors[0], tables.sum(), totals[totals > 0])
    concentrations[1] = _concentration(concentrations[1], hyperpriors[1], (tables > 0).sum(), np.array([tables.sum()]))
    for k in range(top):
        weights[k] = np.random.gamma(tables[k]) if tables[k] else 0
    weights[ROOM] = np.random.gamma(concentrations[1])
    weights /= weights.sum()


@numba.njit(error_model="numpy")
def _concentration(value, hyperprior, tables, customers):
    """By a beta and a Bernoulli auxiliary variable for each row."""
    if not hyperprior[0]:
        return value
    shape, rate = hyperprior[0] + tables, hyperprior[1]
    for count in customers:
        rate -= math.log(np.random.beta(value + 1, count))
        shape -= np.random.random() * (count + value) < count
    return np.random.gamma(shape) / rate
