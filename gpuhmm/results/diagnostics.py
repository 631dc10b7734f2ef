"""R-hat and effective sample sizes (Vehtari et al. 2021) and nested R-hat (Margossian et al. 2024), for many series.

Draws are [series, chain, draw]. A quantity that never varies has an R-hat of 1 and no effective sample size; one that
is constant in each chain, but differs between them, has an infinite R-hat.
"""

from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri

from gpuhmm.backends.layout import START_GROUPS
from gpuhmm.compiling import compiled

LEAST_DRAWS = 4
MANY_CHAINS = 4 * START_GROUPS  # from here groups are compared, as some one chain is bound to stray


class Diagnostics:
    """Each figure is [series], and NaN if the chains are too short."""

    def __init__(self, draws: np.ndarray) -> None:
        self.draws = draws
        self._halves = split(draws)
        self._blank = np.full(len(draws), np.nan) if draws.shape[2] < LEAST_DRAWS else None

    @cached_property
    def _scores(self) -> np.ndarray:
        """The bulk and the folded ones, as [2, series, half, draw]."""
        return _normal_scores(self._halves)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Their means and variances, as [2, series, chain, half]."""
        both = self._scores.reshape(2, *self.draws.shape[:2], 2, -1)
        means = both.mean(axis=4)
        centred = both - means[..., None]
        return means, np.einsum("...i,...i", centred, centred) / (both.shape[4] - 1)

    def rhat(self) -> np.ndarray:
        if self._blank is not None:
            return self._blank
        means, variances = self._moments
        ratio = _ratio(means.var(axis=(2, 3), ddof=1), variances.mean(axis=(2, 3)))
        return np.where(_varies(self._halves), np.sqrt(ratio + 1 - 1 / self._halves.shape[2]).max(axis=0), 1)

    def nested_rhat(self) -> np.ndarray:
        """Compares the groups of chains that share a start. It needs two chains in each."""
        size = self.draws.shape[1] // START_GROUPS
        if self._blank is not None or size < 2:
            return np.full(len(self.draws), np.nan)
        shape = 2, len(self.draws), size, START_GROUPS, 2
        means, variances = (moment[:, :, : size * START_GROUPS].reshape(shape) for moment in self._moments)
        within = (means.var(axis=(2, 4), ddof=1) + variances.mean(axis=(2, 4))).mean(axis=2)
        return np.sqrt(1 + _ratio(means.mean(axis=(2, 4)).var(axis=2, ddof=1), within)).max(axis=0)

    def bulk_ess(self) -> np.ndarray:
        return effective_sizes(self._scores[0]) if self._blank is None else self._blank

    def tail_ess(self) -> np.ndarray:
        if self._blank is not None:
            return self._blank
        limits = np.quantile(self.draws, [0.05, 0.95], axis=(1, 2), keepdims=True)
        return np.fmin(*(effective_sizes((self._halves <= limit).astype(float)) for limit in limits))


def nested_rhat_of(groups: np.ndarray) -> np.ndarray:
    """From [series, group, draw], where a group's draws come from all the chains that share a start."""
    if min(groups.shape[1:]) < 2:
        return np.full(len(groups), np.nan)
    scores = _normal_scores(groups)
    return np.sqrt(1 + _ratio(scores.mean(axis=3).var(axis=2, ddof=1), scores.var(axis=3, ddof=1).mean(axis=2))).max(
        axis=0
    )


def probability_errors(counts: np.ndarray) -> np.ndarray:
    """The Monte Carlo error of the probability of each value of a count, as [series, value].

    Where chains are too short to show their autocorrelation, or so many that they needn't, their spread gives it.
    """
    _, chains, length = counts.shape
    size = counts.max() + 1
    if chains > 1 and (length < LEAST_DRAWS or chains >= MANY_CHAINS):
        return shares_of(counts, size).std(axis=1, ddof=1) / np.sqrt(chains)
    halves = split(counts)
    errors = np.zeros((len(counts), size))
    shares = shares_of(counts.reshape(len(counts), -1), size)
    for value in np.flatnonzero(shares.any(axis=0)):
        uncertain = (shares[:, value] > 0) & (shares[:, value] < 1)
        share = shares[uncertain, value]
        sizes = effective_sizes((halves[uncertain] == value).astype(float)) if length >= LEAST_DRAWS else np.nan
        errors[uncertain, value] = np.sqrt(share * (1 - share) / np.nan_to_num(sizes, nan=1))
    return errors


def shares_of(counts: np.ndarray, size: int) -> np.ndarray:
    """The share of each value below `size` along the last axis."""
    rows = counts.reshape(-1, counts.shape[-1])
    totals = np.bincount((rows + np.arange(len(rows))[:, None] * int(size)).ravel(), minlength=len(rows) * int(size))
    return totals.reshape(*counts.shape[:-1], size) / counts.shape[-1]


def split(draws: np.ndarray) -> np.ndarray:
    """Each chain's two halves, as neighbouring chains. An odd middle draw is left out."""
    series, chains, length = draws.shape
    halves = np.stack([draws[..., : length // 2], draws[..., length - length // 2 :]], axis=2)
    return halves.reshape(series, 2 * chains, length // 2)


def _varies(draws: np.ndarray) -> np.ndarray:
    return draws.max(axis=(1, 2)) > draws.min(axis=(1, 2))


def _ratio(between: np.ndarray, within: np.ndarray) -> np.ndarray:
    """These are variances of normal scores, so anything this small is rounding."""
    return np.where(within > 1e-20, between / np.maximum(within, 1e-20), np.where(between > 1e-20, np.inf, 0))


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Of their ranks, and of the ranks of their distances from the median."""
    rows = draws.reshape(len(draws), -1)
    by_doubled_rank = ndtri((np.arange(2 * rows.shape[1] - 1) / 2 + 5 / 8) / (rows.shape[1] + 1 / 4))
    orders = np.argsort(rows, axis=1, kind="stable" if rows.itemsize <= 2 else None)  # a radix sort, for counts
    return _bulk_and_folded(rows.astype(float, copy=False), orders, by_doubled_rank).reshape(2, *draws.shape)


@compiled
def _bulk_and_folded(rows: np.ndarray, orders: np.ndarray, by_doubled_rank: np.ndarray) -> np.ndarray:
    size = rows.shape[1]
    scores = np.empty((2, len(rows), size))
    distances = np.empty(size)
    outward = np.empty(size, np.int64)
    for series, order in enumerate(orders):
        ranked = rows[series][order]
        _assign_scores(ranked, order, by_doubled_rank, scores[0, series])
        median = (ranked[(size - 1) // 2] + ranked[size // 2]) / 2
        low = 0
        high = size - 1
        for place in range(size - 1, -1, -1):  # the farthest is always at one end of those that are left
            below = median - ranked[low] > ranked[high] - median
            farthest = low if below else high
            distances[place] = abs(ranked[farthest] - median)
            outward[place] = order[farthest]
            low += below
            high -= not below
        _assign_scores(distances, outward, by_doubled_rank, scores[1, series])
    return scores


@compiled
def _assign_scores(ranked: np.ndarray, order: np.ndarray, by_doubled_rank: np.ndarray, scores: np.ndarray) -> None:
    """Ties share their mean rank."""
    first = 0
    for last in range(len(ranked)):
        if last + 1 == len(ranked) or ranked[last + 1] != ranked[last]:
            for place in range(first, last + 1):
                scores[order[place]] = by_doubled_rank[first + last]
            first = last + 1


def effective_sizes(draws: np.ndarray) -> np.ndarray:
    _, chains, length = draws.shape
    means = draws.mean(axis=2)
    centred = np.ascontiguousarray(draws - means[..., None], float)
    times = _autocorrelation_times(centred, means.var(axis=1, ddof=1), _varies(draws))
    return chains * length / np.maximum(times, 1 / np.log10(chains * length))


@partial(compiled, fastmath={"reassoc", "contract"})  # lets the sum be vectorised
def _autocovariance(centred: np.ndarray, lag: int | np.int64) -> float:
    total = 0.0
    for index in range(len(centred)):  # iterating over the array would hide that its rows are contiguous
        chain = centred[index]
        later = chain[lag:]
        for draw in range(len(later)):
            total += chain[draw] * later[draw]
    return total / centred.size


@compiled
def _autocorrelation_times(centred: np.ndarray, between: np.ndarray, varying: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence. It ends after a few lags as a rule, which makes it cheaper than an FFT."""
    times = np.full(len(centred), np.nan)
    length = centred.shape[2]
    for series in range(len(centred)):
        if not varying[series]:
            continue
        chains = centred[series]
        lag = np.int64(0)  # a literal would be compiled for by itself
        variance = _autocovariance(chains, lag)
        within = variance * length / (length - 1)
        pooled = variance + between[series]
        total = 0.0
        ceiling = np.inf
        even = 1.0
        pair = even + 1 - (within - _autocovariance(chains, lag + 1)) / pooled
        while lag + 4 < length and pair > 0:
            ceiling = min(ceiling, pair)
            total += ceiling
            lag += 2
            even = 1 - (within - _autocovariance(chains, lag)) / pooled
            pair = even + 1 - (within - _autocovariance(chains, lag + 1)) / pooled
        times[series] = 2 * total - 1 + (even if even > 0 or pair >= 0 else 0)
    return times
