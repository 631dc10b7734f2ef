"""Each visited state's observed steps, mean prediction and transition counts, from one new path under each draw."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpuhmm.backends.layout import SMOOTHED
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.errors import UndefinedError
from gpuhmm.families.emission import Context
from gpuhmm.inference.queries import Drawn, Query
from gpuhmm.posterior.inferring import Case, Inferring

FEW_GAPS = 0.02  # of the steps: so few move an occupancy by less than the noise of drawing new paths would
CHUNK = 1 << 15  # steps of paths at a time, to stay in the cache


class Visits(NamedTuple):
    """The first two have a row for each visited state."""

    observed: np.ndarray  # its steps that have a value
    levels: np.ndarray | None  # [state, column]: its mean prediction over its steps, where that depends on a context
    transitions: np.ndarray | None = None  # how often each draw's path makes each transition, laid out as its matrix is


def gap_count(data: Dataset) -> int:
    """The steps with no value, unless they are too few to matter. The stored occupancies include them."""
    count = int(np.isnan(data.values).all(axis=1).sum())
    return count if count > FEW_GAPS * len(data.values) else 0


def find_visits(stored: Inferring, indices: Iterable[int]) -> dict[int, Visits]:
    """The stored occupancies serve where no path is needed, or where paths need a user's code that isn't there."""
    cases = list(stored.own_cases(indices))
    found = {case.place: Visits(case.parameters.occupancy, None) for case in cases}
    with suppress(UndefinedError):
        if not stored.model.ordered:
            cases = [
                case for case in cases if gap_count(stored.view(case.place)) or stored.emission(case.place).has_context
            ]
        found |= {case.place: _along(stored, case, drawn) for case, drawn in stored.paths(cases, "auto", paths=1)}
        found |= {place: found[place]._replace(observed=own) for place, own in _expected_steps(stored, cases)}
    return found


def _expected_steps(stored: Inferring, cases: list[Case]) -> Iterator[tuple[int, np.ndarray]]:
    """Where all is given, one path would be the only noise in an occupancy, so smoothing takes its place."""
    seen = (np.flatnonzero(~np.isnan(case.data.values).all(axis=1)) for case in cases)
    queries = map(Query.at, map(stored.given, cases), seen)
    for query, found in stored.infer(queries if stored.is_given else [], SMOOTHED, "auto"):
        yield query.given.context.place, found.probabilities.sum(axis=0, dtype=float)


def _along(stored: Inferring, case: Case, drawn: Iterator[Drawn]) -> Visits:
    data = stored.view(case.place)
    count = len(case.parameters.start)
    seen = ~np.isnan(data.values).all(axis=1)
    k = case.parameters.k
    gapped = gap_count(data) > 0
    observed = np.zeros(count) if gapped else case.parameters.occupancy
    transitions = np.zeros(k @ k, np.float32)
    levels = _Levels(stored, case) if stored.emission(case.place).has_context else None
    for part in drawn:
        _count_transitions(part.paths, data.lengths, k[part.draws], starts_of(k * k)[part.draws], transitions)
        if gapped or levels:
            paths = starts_of(k)[part.draws, None] + part.paths
        if gapped:
            observed += np.bincount(paths[:, seen].ravel(), minlength=count)
        if levels:
            levels.add(paths)
    return Visits(observed, levels.result() if levels else None, transitions)


@compiled
def _count_transitions(
    paths: np.ndarray, lengths: np.ndarray, k: np.ndarray, firsts: np.ndarray, counts: np.ndarray
) -> None:
    """Each path's matrix has its place in `firsts`."""
    for number in range(len(paths)):
        path = paths[number]
        cells = counts[firsts[number] :]
        start = 0
        for length in lengths:
            stays = 0
            for step in range(start + 1, start + length):
                if path[step] == path[step - 1]:
                    stays += 1
                else:
                    cells[path[step - 1] * (k[number] + 1)] += stays
                    cells[path[step - 1] * k[number] + path[step]] += 1
                    stays = 0
            start += length
            cells[path[start - 1] * (k[number] + 1)] += stays


class _Levels:
    def __init__(self, stored: Inferring, case: Case) -> None:
        emission = stored.emission(case.place)
        self._angles = emission.angles
        self._mean = stored.predictive(case.place, case.parameters).mean
        self._data = case.data
        self._context = Context.of(case.data, emission.lags)
        self._steps = np.zeros((len(case.parameters.start), len(case.data.columns)))
        self._sums = np.zeros(self._steps.shape, complex)  # an angle's are of points on the unit circle

    def add(self, paths: np.ndarray) -> None:
        count = min(len(paths), max(1, CHUNK // paths.shape[1]))
        context = self._context.at(np.tile(np.arange(paths.shape[1]), count))
        for first in range(0, len(paths), count):
            states = paths[first : first + count].ravel()
            with np.errstate(all="ignore"):
                means = self._mean(states, context.at(slice(len(states))))
            for column, own in enumerate(means.T):
                self._add_column(column, states[np.isfinite(own)], own[np.isfinite(own)])

    def _add_column(self, column: int, states: np.ndarray, means: np.ndarray) -> None:
        count = len(self._steps)
        self._steps[:, column] += np.bincount(states, minlength=count)
        for unit, part in ((1, np.cos(means)), (1j, np.sin(means))) if column in self._angles else ((1, means),):
            self._sums[:, column] += unit * np.bincount(states, part, count)

    def result(self) -> np.ndarray:
        """A state that has no step with a prediction gets the series' mean."""
        usual = np.where(self._steps.any(axis=0), np.nanmean(self._data.values, axis=0), np.nan)
        found = np.where(self._steps > 0, self._sums.real / np.maximum(self._steps, 1), usual)
        found[:, self._angles] = np.angle(self._sums[:, self._angles])
        return found
