"""What comes after each sequence, by simulation from the posterior."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.source import Names, Source
from gpuhmm.answers.stored import Parameters
from gpuhmm.data import times
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.engine.sampling.batch import series_key
from gpuhmm.errors import InputError
from gpuhmm.families import Family

FUTURES = 4000  # for each sequence, at least
MAX_STEPS, MAX_ROWS = 100_000, 4_000_000


def forecast(source: Source, steps: int, series: Names, quantiles: Sequence[float], backend: str) -> pd.DataFrame:
    fields.whole("steps", steps, 1, MAX_STEPS)
    levels = [fields.number("a quantile", level, 0.001, 0.999) for level in quantiles]
    keys, timestamps, figures, indices = [], [], [], source.indices(series)
    labels = source.labels("symbol") if source.family.symbolic else source.columns
    sequences = int(source.values("constant_data")["sequence_count"][indices].sum())
    if (rows := sequences * steps * len(labels)) > MAX_ROWS:
        kind = "symbols" if source.family.symbolic else "columns"
        raise InputError(
            f"a forecast of {sequences:,} sequences × {steps:,} steps × {len(labels):,} {kind} has {rows:,} rows, "
            f"and the limit is {MAX_ROWS:,}; ask for fewer steps or series"
        )
    for case, drawn in source.own_paths(indices, backend):
        data, parameters = case.data, source.parameters(case.place)
        assert parameters is not None
        firsts, ends = _restarts(data, source.family.lags), np.cumsum(data.lengths)
        wanted, visited = ranges(firsts - 1, ends - firsts + 1), np.flatnonzero(parameters.occupancy > 0)
        tails = np.vstack(
            [visited[starts_of(case.parameters.k)[part.draws, None] + part.paths[:, wanted]] for part in drawn]
        )
        moves, priors, places = _Moves(parameters), source.priors(case.place), starts_of(ends - firsts + 1)
        random = np.random.default_rng(series_key(source.settings.seed, data.names[0]))
        for name, first, end, length, place in zip(
            data.sequence_names, firsts, ends, data.lengths, places, strict=True
        ):
            path = np.repeat(tails[:, place : place + end - first + 1], -(-FUTURES // len(tails)), axis=0)
            known = data.values[max(first - source.family.lags, end - length) : end]
            futures = _futures(source.family, parameters, priors, moves, path, known, steps, random)
            figures += [np.column_stack([mean, *_quantiles(values, levels)]) for mean, values in futures]
            keys.append((data.names[0], name))
        timestamps.append(times.following(data, steps))
    if not keys:
        raise InputError("no parameter draws are stored")
    return _table(source.family.symbolic, keys, labels, np.concatenate(timestamps), np.vstack(figures), levels)


def _table(
    symbolic: bool,
    keys: list[tuple[str, str]],
    labels: list[str],
    timestamps: np.ndarray,
    figures: np.ndarray,
    levels: list[float],
) -> pd.DataFrame:
    steps = len(timestamps) // len(keys)
    table = pd.DataFrame(keys, columns=["series", "sequence"])
    table = table.iloc[np.repeat(np.arange(len(keys)), steps * len(labels))].reset_index(drop=True)
    table["step"] = np.tile(np.repeat(np.arange(1, steps + 1), len(labels)), len(keys))
    table["time"] = np.repeat(timestamps, len(labels))
    table["symbol" if symbolic else "column"] = pd.Series(labels).array.take(
        np.tile(np.arange(len(labels)), len(timestamps))
    )
    names = ["prob"] if symbolic else ["mean", *(f"q{100 * level:g}" for level in levels)]
    return table.assign(**dict(zip(names, figures.T, strict=True)))


def _quantiles(values: np.ndarray | None, levels: list[float]) -> np.ndarray:
    """Each is a value that was drawn, so a count's are whole."""
    if values is None:
        return np.zeros(0)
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


def _futures(
    family: Family,
    parameters: Parameters,
    priors: dict[str, np.ndarray],
    moves: _Moves,
    path: np.ndarray,
    known: np.ndarray,
    steps: int,
    random: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Each step's mean and its values, if they are numbers. `known` is the lags and any gap, and `path` spans that."""
    gap, terms = path.shape[1] - 1, family.level_terms(parameters.emission)
    lags = np.full((len(path), family.lags, known.shape[1]), np.nan)
    if len(known) == family.lags + gap:
        lags[:] = known[: family.lags][::-1]
    noise, states = family.noise(parameters.emission, priors), path[:, 0]
    for step in range(gap + steps):
        states = path[:, step + 1] if step < gap else moves.follow(states, random)
        if family.symbolic:
            yield np.bincount(states, minlength=len(terms)) @ parameters.emission["probability"] / len(states), None
            continue
        chosen = terms[states]
        with np.errstate(all="ignore"):  # an autoregression may explode
            means = chosen[..., 0] + np.einsum("sct,st->sc", chosen[..., 1:], lags.reshape(len(lags), lags[0].size))
            values = noise(means, states, random)
            mean = _tame_mean(means, values) if family.lags else means.mean(axis=0)
        if step < gap:
            values = np.where(np.isnan(known[family.lags + step]), values, known[family.lags + step])
        else:
            yield mean, values
        lags = np.concatenate([values[:, None], lags], axis=1)[:, : family.lags]


def _tame_mean(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A state with few points or none often has explosive lags, and the few futures in it would swamp a plain mean."""
    least, low, high, most = _quantiles(values, [0.01, 0.05, 0.95, 0.99])
    mean = np.clip(means, least, most).mean(axis=0)
    return np.where((low <= mean) & (mean <= high), mean, np.nan)
