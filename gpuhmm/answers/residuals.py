"""Pseudo-residuals: where each value falls in its forecast from the steps before, as a standard normal's quantile."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpuhmm.answers.source import Case, Names, Source
from gpuhmm.answers.states import headings, keys_of
from gpuhmm.engine.sampling.batch import series_key
from gpuhmm.families.emission import Context, Predictive
from gpuhmm.families.supports import wrapped
from gpuhmm.inference.filtering import Filter

DRAWS = 8  # that the forecasts are averaged over
RANKED = 63  # values drawn for each step, where the family has no distribution function
LEAST_TAIL = 1e-16  # a double's limit near 1, so residuals end at about ±8.2


def residuals(source: Source, series: Names) -> pd.DataFrame:
    indices = source.indices(series)
    every, found = [source.chosen(index, series) for index in indices], []
    for index, data in zip(indices, every, strict=True):
        whole = source.data(index)
        levels = next(
            (uniform_residuals(source, case) for case in source.own_cases([index], DRAWS)), np.nan * whole.values
        )
        found.append(ndtri(levels[np.repeat(np.isin(whole.sequence_names, data.sequence_names), whole.lengths)]))
    return pd.DataFrame(
        keys_of(every) | dict(zip(headings("residual", source.columns), np.vstack(found).T, strict=True))
    )


def uniform_residuals(source: Source, case: Case) -> np.ndarray:
    """[step, column].

    Where a value has a probability of its own, as a count or a rounded one has, it is drawn within that.
    """
    data, emission, priors = case.data, source.emission(case.place), source.priors(case.place)
    predictive, context = emission.predictive(case.parameters.emission, priors), Context.of(data, emission.lags)
    random, half = (
        np.random.default_rng(series_key(source.settings.seed, data.names[0])),
        np.nan_to_num(priors.get("resolution", 0)) / 2,
    )
    forward, values = (
        Filter(source.observed(case)[0], case.parameters),
        np.where(emission.observed(data)[:, None], data.values, np.nan),
    )
    values[:, emission.angles] = wrapped(values[:, emission.angles])
    found = np.empty(values.shape)
    for part in forward.run(ahead=True):
        chances, own = part.probabilities[:, forward.places].astype(float), values[part.steps]
        chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)
        with np.errstate(all="ignore"):
            bounds = _bounds(
                predictive, chances, context.at(part.steps), np.nextafter(own - half, -np.inf), own + half, random
            )
        found[part.steps] = random.random(own.shape) * (bounds[1] - bounds[0]) + bounds[0]
    return np.clip(found, LEAST_TAIL, 1 - LEAST_TAIL)


def _bounds(
    predictive: Predictive,
    chances: np.ndarray,
    context: Context,
    low: np.ndarray,
    high: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """The forecast's probability up to `low`, and up to `high`. A rank among draws is as uniform as those are."""

    def cdf(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
        each, states = np.repeat(steps, chances.shape[1]), np.tile(np.arange(chances.shape[1]), len(steps))
        return np.einsum(
            "ts,tsc->tc",
            chances[steps],
            predictive.cdf(states, context.at(each), values[each]).reshape(
                len(steps), chances.shape[1], values.shape[1]
            ),
        )

    bounds = np.array([cdf(high, np.arange(len(high)))] * 2)
    lumps = np.flatnonzero(((np.nextafter(low, np.inf) < high) | (high == np.rint(high))).any(axis=1))
    bounds[0, lumps] = cdf(low, lumps)
    if (wanted := np.isnan(bounds[1]) & ~np.isnan(high)).any():
        steps = np.repeat(np.arange(len(high)), RANKED)
        states = np.searchsorted(np.cumsum(chances), steps + random.random(len(steps))) - steps * chances.shape[1]
        drawn = predictive.draw(np.clip(states, 0, chances.shape[1] - 1), context.at(steps), random).reshape(
            len(high), RANKED, -1
        )
        ranks = np.array([(drawn <= low[:, None]).sum(axis=1), (drawn <= high[:, None]).sum(axis=1) + 1]) / (RANKED + 1)
        bounds = np.where(wanted & ~np.isnan(drawn).any(axis=1), ranks, bounds)
    return bounds
