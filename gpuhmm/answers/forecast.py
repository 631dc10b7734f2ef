"""What comes after each sequence, by simulation from the posterior."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.future import Future
from gpuhmm.answers.naming import UNVISITED
from gpuhmm.answers.new_data import New
from gpuhmm.answers.source import Case, Names, Source
from gpuhmm.answers.states import probability_columns
from gpuhmm.data import times
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.engine.sampling.batch import series_key
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Context
from gpuhmm.families.supports import circular_mean, wrapped
from gpuhmm.inference.replay import Drawn

FUTURES = 4000  # for each sequence, at least
MAX_STEPS, MAX_ROWS = 100_000, 4_000_000


def forecast(
    source: Source,
    steps: int,
    series: Names,
    news: list[New] | None,
    quantiles: Sequence[float],
    covariates: Any,
    probabilities: bool,
    backend: str,
) -> pd.DataFrame:
    """After the fitted sequences, or else after those of the new data."""
    fields.whole("steps", steps, 1, MAX_STEPS)
    levels, labels = [fields.number("a quantile", level, 0.001, 0.999) for level in quantiles], _labels(source)
    count, cases = _cases(source, series, news)
    if (rows := count * steps * len(labels)) > MAX_ROWS:
        raise InputError(
            f"a forecast of {count:,} sequences × {steps:,} steps × {len(labels):,} {labels.columns[-1]}s "
            f"has {rows:,} rows, and the limit is {MAX_ROWS:,}; ask for fewer steps or series"
        )
    keys, timestamps, figures, chances, future = [], [], [], [], Future(source, covariates, steps)
    for case, drawn in source.paths(cases, backend):
        futures, shown = (
            _Futures(source, case.place),
            source.chosen(case.place, series).sequence_names if case.fitted else case.data.sequence_names,
        )
        following = np.split(times.following(case.data, steps), len(case.data.lengths))
        for sequence, path, stamps in zip(case.data.sequences(), futures.tails(case, drawn), following, strict=True):
            if sequence.sequence_names[0] in shown:
                for step in futures.simulate(sequence, path, future.after(sequence)):
                    figures.append(futures.figures(*step, labels.index.to_numpy(), levels))
                    chances += [futures.regimes(step[0])] if probabilities else []
                keys.append((case.data.names[0], sequence.sequence_names[0]))
                timestamps.append(stamps)
    if not keys:
        raise InputError("no parameter draws are stored")
    names = ["mean", *(f"q{100 * level:g}" for level in levels), "prob"]
    table = _table(keys, labels, np.concatenate(timestamps)).assign(
        **dict(zip(names, np.vstack(figures).T, strict=True))
    )
    regimes = {
        name: np.repeat([one.get(name, 0) for one in chances], len(labels))
        for name in dict.fromkeys(name for one in chances for name in one)
    }
    numbers = len(source.outline.text_columns) < len(source.columns)
    table = table.drop(columns=names[:-1] * (not numbers) + ["prob"] * ("symbol" not in labels))
    return table.assign(**probability_columns(regimes, np.ones(len(table), bool)))


def _cases(source: Source, series: Names, news: list[New] | None) -> tuple[int, Iterator[Case]]:
    """And how many sequences they have."""
    if news is None:
        indices = source.indices(series)
        count = (
            len(source.chosen(0, series).lengths)
            if source.members
            else source.values("constant_data")["sequence_count"][indices].sum()
        )
        return int(count), source.own_cases(indices)
    wanted = [
        new
        for new in news
        if new.place is not None and (series is None or new.data.names[0] in np.ravel(series).astype(str))
    ]
    return sum(len(new.data.lengths) for new in wanted), (new.case(source)[0] for new in wanted)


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

    def __init__(self, k: np.ndarray, chances: np.ndarray) -> None:
        widths, self._firsts = np.repeat(k, k), np.repeat(starts_of(k), k)
        self._ends, self._sums = np.cumsum(widths), np.append(0, np.cumsum(chances))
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
        self.parameters, self._emission, self._moves = (
            parameters,
            source.emission(place),
            _Moves(parameters.k, parameters.cells()[2]),
        )
        self._source, self._place = source, place
        self._predictive = self._emission.predictive(parameters.emission, source.priors(place))
        self._random = np.random.default_rng(series_key(source.settings.seed, source.names[place]))
        self._resolution = np.nan_to_num(source.priors(place).get("resolution", np.zeros(len(source.columns))))
        self._grid = pd.DataFrame(source.data(place).values).mode().to_numpy()[0] if self._resolution.any() else 0.0
        self._numbers = len(source.outline.text_columns) < len(source.columns)

    def tails(self, case: Case, drawn: Iterator[Drawn]) -> Iterator[np.ndarray]:
        """For each sequence: each future's states, from just before any gap that ends it."""
        firsts, ends = _restarts(case.data, self._emission.lags), np.cumsum(case.data.lengths)
        wanted, entered = (
            ranges(firsts - 1, ends - firsts + 1),
            np.flatnonzero((self.parameters.occupancy > 0) | (not case.fitted)),
        )
        tails = np.vstack(
            [entered[starts_of(case.parameters.k)[part.draws, None] + part.paths[:, wanted]] for part in drawn]
        )
        for path in np.split(tails, np.cumsum(ends - firsts + 1)[:-1], axis=1):
            yield np.repeat(path, -(-FUTURES // len(tails)), axis=0)

    def _follow(self, states: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        if drivers := self._emission.drivers:
            self._moves = _Moves(
                self.parameters.k,
                drivers.moves(self.parameters.emission, self._source.priors(self._place), covariates[None]).ravel(),
            )
        return self._moves.follow(states, self._random)

    def regimes(self, states: np.ndarray) -> dict[Any, float]:
        """Each one's probability, from the draws that have the likeliest number of them."""
        assert (matched := self._source.matched(self._place))
        labels = matched.labels[states]
        counts = np.bincount(labels[labels > -2] % (matched.count + 1), minlength=matched.count + 1)
        return dict(zip([*matched.names, UNVISITED], (counts / counts.sum()).round(4), strict=True))

    def simulate(
        self, sequence: Dataset, path: np.ndarray, covariates: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each step's states, means and values. `path` is from `tails`."""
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
            states = path[:, step + 1] if step < gap else self._follow(states, row)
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
