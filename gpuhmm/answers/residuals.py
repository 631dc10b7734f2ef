"""Pseudo-residuals: where each value falls in its forecast from the steps before, as a standard normal's quantile."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpuhmm.answers.states import headings, keys_of
from gpuhmm.backends.layout import PREDICTED
from gpuhmm.families.emission import Context, Predictive, over_states
from gpuhmm.families.supports import wrapped
from gpuhmm.inference.queries import Query
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import Names, StoredFit

DRAWS = 8  # that the forecasts are averaged over
RANKED = 63  # values drawn for each step, where the family has no distribution function
LEAST_TAIL = 1e-16  # a double's limit near 1, so residuals end at about ±8.2
CHUNK = 1 << 16  # steps × states at a time, to stay in the cache


def residuals(stored: StoredFit, series: Names, backend: str) -> pd.DataFrame:
    indices = stored.indices(series)
    every = {index: stored.chosen(index, series) for index in indices}
    found = {index: np.nan * data.values for index, data in every.items()}
    for case, levels in uniform_residuals(stored, stored.own_cases(indices, DRAWS), backend):
        if (windows := stored.windows(case)).width > 1:  # every column has that of the slowest combination
            levels = windows.when_complete(levels[:, [0] * len(stored.columns)], np.nan)
        found[case.place] = ndtri(levels[stored.shown_steps(case.place, series)])
    columns = zip(headings("residual", stored.columns), np.vstack(list(found.values())).T, strict=True)
    table = pd.DataFrame(keys_of(list(every.values())) | dict(columns))
    widths = {stored.names[index]: stored.choices[index].width for index in indices}
    table.attrs["widths"] = {name: width for name, width in widths.items() if width > 1}  # for a plot's lags
    return table


def uniform_residuals(stored: StoredFit, cases: Iterable[Case], backend: str) -> Iterator[tuple[Case, np.ndarray]]:
    """Each case's, as the rows and columns of its view."""
    queries = (Query.at(given, np.arange(len(given.features))) for given in map(stored.given, cases))
    for query, found in stored.infer(queries, PREDICTED, backend):
        yield query.given.context, _uniform_residuals(stored, query.given.context, found.probabilities)


def _uniform_residuals(stored: StoredFit, case: Case, predicted: np.ndarray) -> np.ndarray:
    """Where a value has a probability of its own, as a count or a rounded one has, it is drawn within that."""
    data = stored.view(case.place)
    emission = stored.emission(case.place)
    predictive = stored.predictive(case.place, case.parameters)
    context = Context.of(data, emission.lags)
    random = stored.generator(data.names[0])
    values = np.where(emission.observed(case.data)[stored.windows(case).lasts, None], data.values, np.nan)
    for column in emission.angles:
        values[:, column] = wrapped(values[:, column])
    found = np.empty(values.shape)
    count = max(1, CHUNK // predicted.shape[1])
    for first in range(0, len(values), count):
        steps = slice(first, first + count)
        chances = predicted[steps].astype(float)
        chances /= np.maximum(chances @ np.ones((chances.shape[1], 1)), 1e-300)
        with np.errstate(all="ignore"):
            bounds = probability_bounds(stored, case.place, predictive, chances, context.at(steps), values[steps])
            bounds = _with_ranks(bounds, predictive, chances, context.at(steps), values[steps], random)
        found[steps] = random.random(bounds[0].shape) * (bounds[1] - bounds[0]) + bounds[0]
    return np.clip(found, LEAST_TAIL, 1 - LEAST_TAIL)


def probability_bounds(
    stored: StoredFit, index: int, predictive: Predictive, chances: np.ndarray, context: Context, values: np.ndarray
) -> np.ndarray:
    """A forecast's probability below each value, and up to it. A rounded value stands for its whole interval.

    They are NaN where the family has no distribution function.
    """
    half = np.fmax(stored.priors(index).get("resolution", 0) if stored.emission(index).width == 1 else 0, 0) / 2
    low = np.nextafter(values - half, -np.inf)
    high = values + half
    bounds = np.array([over_states(predictive.cdf, chances, context, high)] * 2)
    if len(lumps := np.flatnonzero(((np.nextafter(low, np.inf) < high) | (high == np.rint(high))).any(axis=1))):
        bounds[0, lumps] = over_states(predictive.cdf, chances[lumps], context.at(lumps), low[lumps])
    return bounds


def _with_ranks(
    bounds: np.ndarray,
    predictive: Predictive,
    chances: np.ndarray,
    context: Context,
    values: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Fill in the bounds that are missing. A rank among draws is as uniform as they would be."""
    states = chances.shape[1]
    if (wanted := np.isnan(bounds[1]) & ~np.isnan(values)).any():
        steps = np.repeat(np.arange(len(values)), RANKED)
        chosen = np.searchsorted(np.cumsum(chances), steps + random.random(len(steps))) - steps * states
        drawn = predictive.draw(np.clip(chosen, 0, states - 1), context.at(steps), random)
        drawn = drawn.reshape(len(values), RANKED, -1)
        ranks = np.array([(drawn < values[:, None]).sum(axis=1), (drawn <= values[:, None]).sum(axis=1) + 1]) / (
            RANKED + 1
        )
        bounds = np.where(wanted & ~np.isnan(drawn).any(axis=1), ranks, bounds)
    return bounds
