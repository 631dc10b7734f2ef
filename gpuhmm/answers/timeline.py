"""What the paths say of each time point."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.source import PATHS, Case, Names, Source
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import Dataset, ends_of, starts_of
from gpuhmm.errors import InputError
from gpuhmm.families.emission import Context
from gpuhmm.inference.replay import Drawn
from gpuhmm.regimes.visits import go_betweens, lasting, without_go_betweens

MOST_COMPARED = 10_000  # time points in a co-segmentation matrix


class Timeline(NamedTuple):
    probabilities: np.ndarray  # [step, label], with the unvisited states' last; NaN if no draw has the chosen K+
    changes: np.ndarray  # [step]
    levels: np.ndarray  # [step, column]


def own_states(source: Source, series: Names, k_plus: int | None, backend: str) -> pd.DataFrame:
    indices = source.indices(series)
    every = [source.data(index) for index in indices]
    return _table(source, every, source.own_paths(indices, backend), k_plus)


def new_states(source: Source, pairs: list[tuple[Dataset, int]], k_plus: int | None, backend: str) -> pd.DataFrame:
    return _table(source, [data for data, _ in pairs], source.new_paths(pairs, backend, PATHS), k_plus)


def state_probabilities(source: Source, series: str | None, k_plus: int | None, backend: str) -> Any:
    import xarray

    case, drawn = next(source.own_paths([source.one(series)], backend))
    probabilities = _timeline(source, case, drawn, k_plus).probabilities[:, :-1]
    source.check_found(int(np.isfinite(probabilities).all()), 1, k_plus)
    coordinates = _coordinates(case.data, "step", slice(None)) | {"state": range(probabilities.shape[1])}
    return xarray.DataArray(probabilities, coordinates, ("step", "state"), "prob")


def cosegmentation(source: Source, series: str | None, every: int, backend: str) -> Any:
    import xarray

    case, drawn = next(source.own_paths([source.one(series)], backend))
    steps = slice(None, None, fields.whole("every", every, 1, 10**9))
    if (size := len(case.data.times[steps])) > MOST_COMPARED:
        raise InputError(f"that compares {size:,} time points, and the limit is {MOST_COMPARED:,}; raise `every`")
    together, count = np.zeros((size, size), np.float32), 0
    regimes = _Regimes(source, case, None)
    for paths in (
        regimes.of_states[regimes.firsts[part.draws, None] + regimes.settled(part)[:, steps]] for part in drawn
    ):
        for members in ((paths == state).astype(np.float32) for state in range(paths.max() + 1)):
            together += (used := members[members.any(axis=1)]).T @ used
        count += len(paths)
    coordinates = _coordinates(case.data, "step", steps) | _coordinates(case.data, "other_step", steps, "other_")
    return xarray.DataArray(together / count, coordinates, ("step", "other_step"), "prob")


def _coordinates(data: Dataset, dimension: str, steps: slice, prefix: str = "") -> dict[str, Any]:
    sequences = np.repeat(data.sequence_names, data.lengths)
    return {f"{prefix}sequence": (dimension, sequences[steps]), f"{prefix}time": (dimension, data.times[steps])}


def _table(
    source: Source, every: list[Dataset], paths: Iterator[tuple[Case, Iterator[Drawn]]], k_plus: int | None
) -> pd.DataFrame:
    """A series with no draws keeps its rows, and has blanks."""
    lengths = np.array([len(data.times) for data in every])
    starts = dict(zip((data.names[0] for data in every), starts_of(lengths), strict=True))
    numeric = [column not in source.outline.text_columns for column in source.columns]
    columns = [name for name, wanted in zip(headings("level", source.columns), numeric, strict=True) if wanted]
    figures = np.full((3 + len(columns), lengths.sum()), np.nan)
    for case, drawn in paths:
        (probabilities, changes, levels), rest = (
            _timeline(source, case, drawn, k_plus),
            figures[:, starts[case.data.names[0]] :],
        )
        least = (
            source.merging.least_steps(source.data(case.place).lengths.sum()) if source.merging and not k_plus else 0
        )
        states = (
            lasting(probabilities, case.data.lengths, math.ceil(least)) if least > 1 else probabilities.argmax(axis=1)
        )
        best = probabilities[np.arange(len(states)), states]
        states = np.where(np.isnan(best), np.nan, np.where(states == probabilities.shape[1] - 1, -1, states))
        rest[:, : len(best)] = states, best, changes, *levels.T[numeric]
    if k_plus:
        source.check_found(int(np.isfinite(figures[0, starts_of(lengths)]).sum()), len(every), k_plus)
    sequences = pd.Categorical([name for data in every for name in data.sequence_names])
    table = {
        "series": pd.Categorical.from_codes(np.repeat(np.arange(len(every)), lengths), list(starts)),
        "sequence": sequences.repeat(np.concatenate([data.lengths for data in every])),
        "time": np.concatenate([data.times for data in every]),
        "state": pd.array(figures[0], dtype="Int16"),
        "prob": figures[1].round(4),
        "change_prob": figures[2].round(4),
    }
    table |= dict(zip(columns, figures[3:], strict=True))
    values = [
        column if is_number else pd.Categorical.from_codes(np.nan_to_num(column, nan=-1).astype(int), every[0].symbols)
        for column, is_number in zip(np.concatenate([data.values for data in every]).T, numeric, strict=True)
    ]
    frame = pd.DataFrame(table | dict(zip(headings("value", source.columns), values, strict=True)))
    frame.attrs["column"] = source.columns[0]  # for a plot's label
    return frame


def headings(name: str, columns: list[str]) -> list[str]:
    return [name] if len(columns) == 1 else [f"{name}[{column}]" for column in columns]


def _timeline(source: Source, case: Case, drawn: Iterator[Drawn], k_plus: int | None) -> Timeline:
    data, parameters, matched = case.data, case.parameters, source.matched(case.place, k_plus)
    regimes = _Regimes(source, case, k_plus)
    labels = matched.labels[regimes.entered] if matched else np.full(len(parameters.start), -2)
    steps, total, means = len(data.times), 0, _Means(source, case)
    counts, changes = np.zeros((steps, (matched.count if matched else 0) + 1), np.int32), np.zeros(steps, np.int32)
    sums = np.zeros((steps, means.by_state.shape[1]))
    for part in drawn:
        firsts, paths = regimes.firsts[part.draws], np.ascontiguousarray(part.paths)
        _add_paths(
            paths, regimes.settled(part), firsts, labels, regimes.of_states, means.by_state, counts, changes, sums
        )
        for first, path in zip(firsts, paths, strict=True) if source.emission(case.place).has_context else ():
            sums += means.along(first + path)
        total += len(paths)
    changes[starts_of(data.lengths)] = 0
    return Timeline(counts / (counts[0].sum() or np.nan), changes / total, means.from_average(sums / total))


class _Regimes:
    """Of the states that a case's paths may enter."""

    def __init__(self, source: Source, case: Case, k_plus: int | None) -> None:
        whole, emission = source.parameters(case.place), source.emission(case.place)
        assert whole
        self.entered = (whole.occupancy > 0) | (len(whole.start) == len(case.parameters.start))
        labels, self.firsts = (
            source.regimes(case.place, whole, k_plus).labels[self.entered].astype(np.int64),
            starts_of(case.parameters.k),
        )
        self.of_states = np.where(
            labels >= 0, labels, -2 - np.arange(len(labels))
        )  # an unvisited one is a regime of its own
        self._line = emission.line(case.data) if source.merging and not (k_plus or emission.lags) else None
        self._between = np.zeros(len(labels), bool) if self._line is None else go_betweens(case.parameters, labels)
        self._starts, self._k = (
            np.isin(np.arange(len(case.data.times) + 1), ends_of(case.data.lengths)),
            case.parameters.k,
        )

    def settled(self, drawn: Drawn) -> np.ndarray:
        """The paths, with each step between regimes given to the nearer."""
        paths = np.array(drawn.paths, order="C")
        for place in (
            np.flatnonzero(np.logical_or.reduceat(self._between, self.firsts)[drawn.draws])
            if self._line is not None
            else ()
        ):
            own = slice(first := self.firsts[drawn.draws[place]], first + self._k[drawn.draws[place]])
            paths[place] = without_go_betweens(
                paths[place], self._between[own], self.of_states[own], np.ascontiguousarray(self._line), self._starts
            )
        return paths


class _Means:
    """The values' means in a form that can be averaged: an angle's is its cosine, and its sine follows the columns."""

    def __init__(self, source: Source, case: Case) -> None:
        emission, count = source.emission(case.place), len(case.parameters.start)
        self._mean, self._angles = (
            emission.predictive(case.parameters.emission, source.priors(case.place)).mean,
            emission.angles,
        )
        if emission.has_context:
            self._context = Context.of(case.data, emission.lags)
            self.by_state = np.zeros((count, len(source.columns) + len(self._angles)))
        else:
            self._context = Context.none(count, len(source.columns))
            self.by_state = self.along(np.arange(count))

    def along(self, states: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            means = self._mean(states, self._context)
        means = np.hstack([means, np.sin(means[:, self._angles])])
        means[:, self._angles] = np.cos(means[:, self._angles])
        return np.ascontiguousarray(means)

    def from_average(self, average: np.ndarray) -> np.ndarray:
        means, sines = np.split(average, [average.shape[1] - len(self._angles)], axis=1)
        means[:, self._angles] = np.arctan2(sines, means[:, self._angles])
        return means


@compiled
def _add_paths(
    paths: np.ndarray,
    settled: np.ndarray,
    firsts: np.ndarray,
    labels: np.ndarray,
    regimes: np.ndarray,
    terms: np.ndarray,
    counts: np.ndarray,
    changes: np.ndarray,
    sums: np.ndarray,
) -> None:
    for index in range(len(paths)):
        path, previous, chosen = paths[index], -1, labels[firsts[index]] > -2
        for step in range(len(path)):
            state, shown = np.uint64(firsts[index] + path[step]), np.uint64(firsts[index] + settled[index, step])
            changes[step] += regimes[shown] != previous
            previous = regimes[shown]
            if chosen:
                counts[step, labels[shown]] += 1
            for term in range(terms.shape[1]):
                sums[step, term] += terms[state, term]
