"""What comes after each sequence, by simulation from the posterior."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.future import Future
from gpuhmm.answers.source import Names, Source
from gpuhmm.data import times
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.engine.sampling.batch import series_key
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Context
from gpuhmm.families.supports import circular_mean, wrapped
from gpuhmm.results.parameters import Parameters

FUTURES = 4000  # for each sequence, at least
MAX_STEPS, MAX_ROWS = 100_000, 4_000_000


def forecast(
    source: Source, steps: int, series: Names, quantiles: Sequence[float], covariates: Any, backend: str
) -> pd.DataFrame:
    fields.whole("steps", steps, 1, MAX_STEPS)
    levels = [fields.number("a quantile", level, 0.001, 0.999) for level in quantiles]
    keys, timestamps, figures, indices, labels = [], [], [], source.indices(series), _labels(source)
    sequences = int(source.values("constant_data")["sequence_count"][indices].sum())
    if (rows := sequences * steps * len(labels)) > MAX_ROWS:
        raise InputError(
            f"a forecast of {sequences:,} sequences × {steps:,} steps × {len(labels):,} {labels.columns[-1]}s "
            f"has {rows:,} rows, "
            f"and the limit is {MAX_ROWS:,}; ask for fewer steps or series"
        )
    future = Future(source, covariates, steps)
    for case, drawn in source.own_paths(indices, backend):
        data, futures = case.data, _Futures(source, case.place)
        firsts, ends = _restarts(data, source.emission(case.place).lags), np.cumsum(data.lengths)
        wanted, visited = ranges(firsts - 1, ends - firsts + 1), np.flatnonzero(futures.parameters.occupancy > 0)
        tails = np.vstack(
            [visited[starts_of(case.parameters.k)[part.draws, None] + part.paths[:, wanted]] for part in drawn]
        )
        for sequence, path in zip(
            data.sequences(), np.split(tails, np.cumsum(ends - firsts + 1)[:-1], axis=1), strict=True
        ):
            path = np.repeat(path, -(-FUTURES // len(tails)), axis=0)
            figures += [
                futures.figures(*step, labels.index.to_numpy(), levels)
                for step in futures.simulate(sequence, path, future.after(sequence))
            ]
            keys.append((data.names[0], sequence.sequence_names[0]))
        timestamps.append(times.following(data, steps))
    if not keys:
        raise InputError("no parameter draws are stored")
    names = ["mean", *(f"q{100 * level:g}" for level in levels), "prob"]
    table = _table(keys, labels, np.concatenate(timestamps)).assign(
        **dict(zip(names, np.vstack(figures).T, strict=True))
    )
    numbers = len(source.outline.text_columns) < len(source.columns)
    return table.drop(columns=names[:-1] * (not numbers) + ["prob"] * ("symbol" not in labels))


def _labels(source: Source) -> pd.DataFrame:
    """A row for each column of numbers, and for each symbol of a column of text. The index counts all of either."""
    text, symbols = source.outline.text_columns, source.outline.symbols or []
    if not text:
        return pd.DataFrame({"column": source.columns})
    if len(source.columns) == 1:
        return pd.DataFrame({"symbol": symbols}, 1 + np.arange(len(symbols)))
    possible = (source.values("resolved_priors")["possible"] > 0).any(axis=0)
    table = pd.DataFrame(
        [*((name, None) for name in source.columns), *product(source.columns, symbols)], columns=["column", "symbol"]
    )
    return table[np.append(~np.isin(source.columns, text), possible)]


def _table(keys: list[tuple[str, str]], labels: pd.DataFrame, timestamps: np.ndarray) -> pd.DataFrame:
    steps = len(timestamps) // len(keys)
    table = pd.DataFrame(keys, columns=["series", "sequence"])
    table = table.iloc[np.repeat(np.arange(len(keys)), steps * len(labels))].reset_index(drop=True)
    table["step"] = np.tile(np.repeat(np.arange(1, steps + 1), len(labels)), len(keys))
    table["time"] = np.repeat(timestamps, len(labels))
    return table.join(labels.iloc[np.tile(np.arange(len(labels)), len(timestamps))].reset_index(drop=True))


def _quantiles(values: np.ndarray, levels: list[float]) -> np.ndarray:
    """Each is a value that was drawn, so a count's are whole."""
    return np.sort(values, axis=0)[(np.array(levels) * len(values)).astype(int)]


def _restarts(data: Dataset, lags: int) -> np.ndarray:
    """For each sequence, the last step that follows `lags` whole rows. That is its end, unless it ends in a gap."""
    ends, whole = np.cumsum(data.lengths), np.append(0, np.cumsum(~np.isnan(data.values).any(axis=1)))
    usable = np.flatnonzero(whole[lags:] - whole[: len(whole) - lags] == lags) + lags
    firsts = usable[np.maximum(np.searchsorted(usable, ends, "right") - 1, 0)]
    return np.where((firsts - lags >= ends - data.lengths) & (firsts <= ends), firsts, ends)


class _Moves:
    """Draws the next state for many futures. States are numbered through all the draws."""

    def __init__(self, parameters: Parameters) -> None:
        k = parameters.k
        widths, self._firsts = np.repeat(k, k), np.repeat(starts_of(k), k)
        rows = (
            parameters.start[ranges(self._firsts, widths)] if parameters.transitions is None else parameters.transitions
        )
        self._ends, self._sums = np.cumsum(widths), np.append(0, np.cumsum(rows, dtype=float))
        self._starts = self._ends - widths

    def follow(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        low, high = self._sums[self._starts[states]], self._sums[self._ends[states]]
        cells = np.searchsorted(self._sums, low + (high - low) * random.random(len(states)), "right") - 1
        return self._firsts[states] + np.minimum(cells, self._ends[states] - 1) - self._starts[states]


class _Futures:
    """Of one series, each under one of its draws."""

    def __init__(self, source: Source, place: int) -> None:
        parameters = source.parameters(place)
        assert parameters
        self.parameters, self._emission, self._moves = parameters, source.emission(place), _Moves(parameters)
        self._predictive = self._emission.predictive(parameters.emission, source.priors(place))
        self._random = np.random.default_rng(series_key(source.settings.seed, source.names[place]))
        self._resolution = np.nan_to_num(source.priors(place).get("resolution", np.zeros(len(source.columns))))
        self._grid = pd.DataFrame(source.data(place).values).mode().to_numpy()[0] if self._resolution.any() else 0.0
        self._numbers = len(source.outline.text_columns) < len(source.columns)

    def simulate(
        self, sequence: Dataset, path: np.ndarray, covariates: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each step's states, means and values.

        `path` has the states from just before any gap that ends the sequence.
        """
        order, gap, states = self._emission.lags, path.shape[1] - 1, path[:, 0]
        known, lags = (
            sequence.values[max(len(sequence.values) - gap - order, 0) :],
            np.full((len(path), order, len(sequence.columns)), np.nan),
        )
        if len(known) == order + gap:
            lags[:] = known[:order][::-1]
        for step, row in enumerate(
            np.vstack([Context.of(sequence, 0).covariates[len(sequence.values) - gap :], covariates])
        ):
            states = path[:, step + 1] if step < gap else self._moves.follow(states, self._random)
            context = Context(lags, np.broadcast_to(row, (len(path), len(row))))
            with np.errstate(all="ignore"):  # an autoregression may explode
                means = self._predictive.mean(states, context)
                values = self._predictive.draw(states, context, self._random) if self._numbers else means
            if step < gap:
                values = np.where(np.isnan(known[order + step]), values, known[order + step])
            else:
                yield states, means, values
            lags = np.concatenate([values[:, None], lags], axis=1)[:, :order]

    def figures(
        self, states: np.ndarray, means: np.ndarray, values: np.ndarray, rows: np.ndarray, levels: list[float]
    ) -> np.ndarray:
        """For each of these rows of `_labels`: the mean, the quantiles, and a symbol's probability."""
        with np.errstate(all="ignore"):
            mean = _tame_mean(means, values) if self._emission.is_unbounded else means.mean(axis=0)
        for column in self._emission.angles:
            mean[column] = circular_mean(values[:, column])
            values[:, column] = wrapped(values[:, column], mean[column])
        quantiles, rounded = _quantiles(values, levels), self._resolution > 0
        if rounded.any():  # as the values will be
            steps = np.rint((quantiles - self._grid) / np.where(rounded, self._resolution, 1))
            quantiles = np.where(rounded, self._grid + steps * self._resolution, quantiles)
        found = np.column_stack([mean, *quantiles, np.nan * mean])
        if "probability" in self.parameters.emission:
            shares = np.bincount(states, minlength=len(self.parameters.start)) / len(states)
            chances = np.tensordot(shares, self.parameters.emission["probability"], 1).reshape(-1, 1)
            found = np.vstack([found, np.hstack([np.full((len(chances), len(levels) + 1), np.nan), chances])])
        return found[rows]


def _tame_mean(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A state with few points or none may have explosive lags or a vast mean, and its few futures would swamp a plain
    mean.
    """
    least, low, high, most = _quantiles(np.vstack([values, means]), [0.005, 0.025, 0.975, 0.995])
    mean = np.clip(means, least, most).mean(axis=0)
    return np.where((low <= mean) & (mean <= high), mean, np.nan)
