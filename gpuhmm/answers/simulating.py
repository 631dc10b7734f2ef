"""Data simulated from a fit, with the fitted series' times and covariates."""

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.paths import check_rows, path_table
from gpuhmm.answers.regimes import all_matched
from gpuhmm.answers.states import value_columns
from gpuhmm.batches.layout import series_key
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.families.emission import Context, Predictive
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.results.parameters import Parameters
from gpuhmm.transitions import paths


def simulate(stored: StoredFit, series: Names, count: int, seed: int) -> pd.DataFrame:
    """Each replicate has its own draw, with the likeliest number of regimes, and keeps to its visited states."""
    check_rows(stored, series, count)
    found = []
    values = []
    for index, matched in all_matched(stored, series, None):
        visited = matched.visited
        random = np.random.default_rng(series_key(fields.whole("seed", seed, 0, 2**63 - 1), stored.names[index]))
        draws = np.resize(random.permutation(matched.draws), count)
        states, drawn = replicates(stored, index, visited, draws, random)
        whole = stored.required_parameters(index)
        found.append((index, matched, matched.labels[whole.occupancy > 0][states]))
        values.append(drawn[:, stored.shown_steps(index, series)].reshape(-1, len(stored.columns)))
    return path_table(stored, series, found, "replicate").assign(**value_columns(stored.outline, np.vstack(values)))


def replicates(
    stored: StoredFit, index: int, parameters: Parameters, draws: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One under each of these draws: the states as [replicate, window], and the values as [replicate, step, column]."""
    states = np.array([_path(stored, index, parameters.select(draw[None]), random) for draw in draws])
    states = states + starts_of(parameters.k)[draws, None]
    emission = stored.emission(index)
    if examples := stored.examples(index, parameters):
        within = np.arange(emission.width) < emission.windows(stored.data(index)).sizes[:, None]
        return states, examples.blocks[examples.draw(states, random)][:, within]
    return states, _values(stored.predictive(index, parameters), stored.data(index), states, emission.lags, random)


def _path(stored: StoredFit, index: int, draw: Parameters, random: np.random.Generator) -> np.ndarray:
    """A sequence's start takes one more matrix, whose rows are all the first state's probabilities."""
    data = stored.view(index)
    matrices = stored.transition_matrices(index, draw, data.covariate_values)
    used = np.arange(len(data.times)) % len(matrices)
    used[starts_of(data.lengths)] = len(matrices)
    matrices = np.vstack([matrices, np.tile(draw.start, draw.k[0])])
    return paths.simulate(draw.k, matrices, used, np.zeros(1, np.int64), random.random((len(used), 1)))[:, 0]


def _values(
    predictive: Predictive, data: Dataset, states: np.ndarray, lags: int, random: np.random.Generator
) -> np.ndarray:
    """[replicate, step, column].

    A value that lacks its lags or covariates is the fitted one, as the model takes that as given.
    """
    values = np.repeat(data.values[None], len(states), axis=0)
    context = Context.of(data, lags)
    within = ranges(0 * data.lengths, data.lengths)
    rounds = [np.arange(len(within))]
    if lags:
        rounds = np.split(np.argsort(within, kind="stable"), np.cumsum(np.bincount(within))[:-1])
    for steps in rounds:
        has_lag = within[steps, None] > np.arange(lags)
        before = np.where(has_lag[..., None], values[:, steps[:, None] - 1 - np.arange(lags)], np.nan)
        covariates = np.tile(context.covariates[steps], (len(states), 1))
        own = Context(before.reshape(len(covariates), lags, len(data.columns)), covariates)
        with np.errstate(all="ignore"):
            drawn = predictive.draw(states[:, steps].ravel(), own, random).reshape(len(states), len(steps), -1)
        values[:, steps] = np.where(np.isnan(drawn), values[:, steps], drawn)
    return values
