"""Exact forecasts. With every parameter given and no lags, each future value is from a mixture of the states."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from gpuhmm.answers.futures import Origin, Outlook, regime_chances, with_symbols
from gpuhmm.families.emission import Context, over_states
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.ragged import in_batches

CHUNK = 1 << 14  # steps × states at a time, to stay in the cache
LARGEST = np.float64(np.finfo(float).max).view(np.int64)  # its place among the doubles, counting from 0


def has_mixtures(stored: StoredFit) -> bool:
    """The quantiles also need a distribution function for each column of numbers."""
    if not stored.is_given or stored.emission(0).lags:
        return False
    columns = stored.columns
    context = Context(np.zeros((1, 0, len(columns))), np.ones((1, len(stored.outline.covariate_labels))))
    for case in stored.own_cases(range(len(stored.names))):
        with np.errstate(all="ignore"):
            [found] = stored.predictive(case.place, case.parameters).cdf(
                np.zeros(1, np.int64), context, np.ones((1, len(columns)))
            )
        return bool((np.isfinite(found) | np.isin(columns, stored.outline.text_columns)).all())
    return False


class Mixtures:
    def __init__(self, stored: StoredFit, case: Case) -> None:
        self._stored = stored
        self._case = case
        self._predictive = stored.predictive(case.place, case.parameters)
        [self._k] = case.parameters.k
        matrix = stored.transition_matrices(case.place, case.parameters, np.zeros((1, 0))).reshape(self._k, self._k)
        self._matrix = matrix / matrix.sum(axis=1, keepdims=True)  # it is stored in float32

    def outlooks(self, origins: Iterable[Origin], levels: list[float], probabilities: bool) -> Iterator[Outlook]:
        """Many sequences at a time. Each one's `ending` is from `last_chances`."""
        matched = self._stored.matched(self._case.place) if probabilities else None
        for batch in in_batches((origin, len(origin.times) * self._k / CHUNK) for origin in origins):
            chances = self._carried(np.array([origin.ending for origin in batch], float), len(batch[0].times))
            covariates = np.vstack([origin.covariates for origin in batch])
            rows = chances.reshape(-1, self._k)
            parts = np.array_split(np.arange(len(rows)), -(-rows.size // CHUNK))
            figures = np.vstack([self._figures(rows[part], covariates[part], levels) for part in parts])
            for origin, own, steps in zip(batch, np.split(figures, len(batch)), chances, strict=True):
                yield Outlook(origin, own, [regime_chances(matched, step) for step in steps] if matched else [])

    def _carried(self, last: np.ndarray, steps: int) -> np.ndarray:
        """[sequence, step, state]: the states' probabilities after the last step."""
        chances = np.empty((len(last), steps, self._k))
        last = last / last.sum(axis=1, keepdims=True)
        for step in range(steps):
            chances[:, step] = last = last @ self._matrix
        return chances

    def _figures(self, chances: np.ndarray, covariates: np.ndarray, levels: list[float]) -> np.ndarray:
        """As `Futures.figures`, for steps whose states have these probabilities."""
        context = Context.none(len(chances), len(self._stored.columns))._replace(covariates=covariates)
        with np.errstate(all="ignore"):  # the search for a quantile tries vast values
            mean = over_states(self._predictive.mean, chances, context)
            quantiles = self._quantiles(chances, context, levels) if levels else np.empty((0, *mean.shape))
        quantiles[:, np.isnan(mean)] = np.nan  # a column of symbols
        found = np.stack([mean, *quantiles, np.nan * mean], axis=2)
        return with_symbols(self._stored, self._case.place, self._case.parameters, found, chances, covariates)

    def _quantiles(self, chances: np.ndarray, context: Context, levels: list[float]) -> np.ndarray:
        """[level, step, column]."""
        steps = np.tile(np.arange(len(chances)), len(levels))
        cdf = partial(over_states, self._predictive.cdf, chances[steps], context.at(steps))
        wanted = np.outer(np.repeat(levels, len(chances)), np.ones(len(self._stored.columns)))
        return _least_reaching(cdf, wanted).reshape(len(levels), len(chances), -1)


def _least_reaching(cdf: Callable[[np.ndarray], np.ndarray], levels: np.ndarray) -> np.ndarray:
    """The least values at which a distribution function reaches these levels.

    Bisection is over the doubles in their order, so it needs no scale, and lands exactly on a count or a mass at zero.
    """
    low = np.full(levels.shape, -LARGEST)
    high = np.full(levels.shape, LARGEST)
    for _ in range(64):
        middle = (low & high) + ((low ^ high) >> 1)  # their mean, without overflow
        is_short = cdf(_double_at(middle)) < levels
        low = np.where(is_short, middle, low)
        high = np.where(is_short, high, middle)
    return _double_at(high)


def _double_at(places: np.ndarray) -> np.ndarray:
    return np.sign(places) * np.abs(places).view(float)
