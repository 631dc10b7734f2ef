"""Data simulated from a fit, with the fitted series' times and covariates."""

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.paths import check_rows, path_table
from gpuhmm.answers.regimes import all_matched
from gpuhmm.answers.source import Names, Source
from gpuhmm.answers.states import value_columns
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.engine.sampling.batch import series_key
from gpuhmm.families.emission import Context, Predictive
from gpuhmm.results.parameters import Parameters


def simulate(source: Source, series: Names, count: int, seed: int) -> pd.DataFrame:
    """Each replicate has a draw of its own, with the likeliest number of regimes, and keeps to that draw's visited
    states.
    """
    check_rows(source, series, count)
    found, values = [], []
    for index, matched in all_matched(source, series, None):
        data, emission, visited = source.data(index), source.emission(index), matched.visited
        random = np.random.default_rng(series_key(fields.whole("seed", seed, 0, 2**63 - 1), source.names[index]))
        draws = np.resize(random.permutation(matched.draws), count)
        states = np.array(
            [starts_of(visited.k)[draw] + _path(source, index, visited.select(draw[None]), random) for draw in draws]
        )
        drawn = _values(
            emission.predictive(visited.emission, source.priors(index)), data, states, emission.lags, random
        )
        whole = source.parameters(index)
        assert whole
        found.append((index, matched, matched.labels[whole.occupancy > 0][states]))
        values.append(drawn[:, source.shown_steps(index, series)].reshape(-1, len(source.columns)))
    return path_table(source, series, iter(found), "replicate").assign(
        **value_columns(source.outline, np.vstack(values))
    )


def _path(source: Source, index: int, draw: Parameters, random: np.random.Generator) -> np.ndarray:
    data, drivers, k = source.data(index), source.emission(index).drivers, draw.k[0]
    moves = (
        drivers.moves(draw.emission, source.priors(index), Context.of(data, 0).covariates)
        if drivers
        else draw.cells()[2].reshape(1, k, k)
    )
    firsts = ranges(0 * data.lengths, data.lengths) == 0
    return _walk(np.cumsum(draw.start, dtype=float), np.cumsum(moves, axis=2), firsts, random.random(len(firsts)))


@compiled
def _walk(start: np.ndarray, moves: np.ndarray, firsts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The rows are running sums."""
    path = np.zeros(len(levels), np.int64)
    for step in range(len(levels)):
        row = start if firsts[step] else moves[step % len(moves), path[step - 1]]
        while path[step] < len(row) - 1 and row[path[step]] <= levels[step] * row[-1]:
            path[step] += 1
    return path


def _values(
    predictive: Predictive, data: Dataset, states: np.ndarray, lags: int, random: np.random.Generator
) -> np.ndarray:
    """[replicate, step, column].

    A value that lacks its lags or covariates is the fitted one, as the model takes that as given.
    """
    values, context = np.repeat(data.values[None], len(states), axis=0), Context.of(data, lags)
    within = ranges(0 * data.lengths, data.lengths)
    rounds = (
        np.split(np.argsort(within, kind="stable"), np.cumsum(np.bincount(within))[:-1])
        if lags
        else [np.arange(len(within))]
    )
    for steps in rounds:
        before = np.where(
            (within[steps, None] > np.arange(lags))[..., None], values[:, steps[:, None] - 1 - np.arange(lags)], np.nan
        )
        own = Context(
            before.reshape(states[:, steps].size, lags, len(data.columns)),
            np.tile(context.covariates[steps], (len(states), 1)),
        )
        with np.errstate(all="ignore"):
            drawn = predictive.draw(states[:, steps].ravel(), own, random).reshape(len(states), len(steps), -1)
        values[:, steps] = np.where(np.isnan(drawn), values[:, steps], drawn)
    return values
