"""Simulated futures of a series, each under one of its draws."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.layout import FILTERED, SMOOTHED
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.families.emission import Context
from gpuhmm.families.supports import circular_mean, wrapped
from gpuhmm.inference.queries import Drawn, Query
from gpuhmm.posterior.examples import Examples
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.naming import UNVISITED
from gpuhmm.posterior.relabel import Matched
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.results.parameters import Parameters
from gpuhmm.transitions.paths import simulate

FUTURES = 4000  # for each sequence, at least
BLOCK = 16  # steps that are simulated together, where none depends on the values before it


class Origin(NamedTuple):
    """What one sequence's forecast starts from."""

    sequence: Dataset
    ending: np.ndarray
    times: np.ndarray  # [step]
    covariates: np.ndarray  # [step, covariate]


class Outlook(NamedTuple):
    """One sequence's forecast."""

    origin: Origin
    figures: np.ndarray  # [step, row, figure]
    chances: list[dict[Any, float]]  # of the regimes at each step, if they are wanted


class Steps(NamedTuple):
    states: np.ndarray  # [step, future]
    means: np.ndarray  # [step, future, column]
    values: np.ndarray  # the same
    covariates: np.ndarray  # [step, covariate]


def endings(stored: StoredFit, cases: list[Case], backend: str) -> Iterator[tuple[Case, Iterator[np.ndarray]]]:
    """Each case with, for each of its sequences, [future, step]: the states from just before any gap that ends it.

    Only lags need the states in such a gap, and those come from whole paths.
    """
    gapped = [case for case in cases if _ends_in_gap(stored, case)]
    for case, drawn in stored.paths(gapped, backend):
        yield case, _path_ends(stored, case, drawn)
    others = [case for case in cases if not _ends_in_gap(stored, case)]
    for case, chances in last_chances(stored, others, backend):
        yield case, map(_last_states, chances)


def last_chances(stored: StoredFit, cases: list[Case], backend: str) -> Iterator[tuple[Case, Iterator[np.ndarray]]]:
    """Each case with, for each of its sequences, the probabilities of its draws' states at the last step."""
    queries = [Query.at(given, np.cumsum(given.lengths) - 1) for given in map(stored.given, cases)]
    # Only smoothing can tell whether a path may miss a state. Otherwise the filter gives the same last step.
    conditioning = SMOOTHED if any(query.given.visits_all for query in queries) else FILTERED
    for query, found in stored.infer(queries, conditioning, backend):
        yield query.given.context, iter(found.probabilities)


def _ends_in_gap(stored: StoredFit, case: Case) -> bool:
    lags = stored.emission(case.place).lags
    return bool(lags and (_restarts(case.data, lags) < np.cumsum(case.data.lengths)).any())


def _restarts(data: Dataset, lags: int) -> np.ndarray:
    """For each sequence, the last step that follows `lags` whole rows. That is its end, unless it ends in a gap."""
    ends = np.cumsum(data.lengths)
    whole = np.append(0, np.cumsum(~np.isnan(data.values).any(axis=1)))
    usable = np.flatnonzero(whole[lags:] - whole[: len(whole) - lags] == lags) + lags
    if not len(usable):
        return ends
    firsts = usable[np.maximum(np.searchsorted(usable, ends, "right") - 1, 0)]
    return np.where((firsts - lags >= ends - data.lengths) & (firsts <= ends), firsts, ends)


def _path_ends(stored: StoredFit, case: Case, drawn: Iterator[Drawn]) -> Iterator[np.ndarray]:
    firsts = _restarts(case.data, stored.emission(case.place).lags)
    counts = np.cumsum(case.data.lengths) - firsts + 1
    wanted = ranges(firsts - 1, counts)
    ends = np.vstack([starts_of(case.parameters.k)[part.draws, None] + part.paths[:, wanted] for part in drawn])
    for path in np.split(ends, np.cumsum(counts)[:-1], axis=1):
        yield np.repeat(path, -(-FUTURES // len(ends)), axis=0)


def _last_states(probabilities: np.ndarray) -> np.ndarray:
    """Each state gets its share of the futures, by evenly spaced points on the distribution function."""
    sums = np.cumsum(probabilities, dtype=float)
    count = max(FUTURES, round(sums[-1]))
    ends = np.rint(sums * (count / sums[-1])).astype(np.int64)
    return np.repeat(np.arange(len(sums)), np.diff(ends, prepend=0))[:, None]


class Futures:
    def __init__(self, stored: StoredFit, case: Case) -> None:
        self._stored = stored
        self._place = case.place
        self._parameters = replace(stored.required_parameters(case.place), effects=case.parameters.effects)
        self._entered = np.flatnonzero((self._parameters.occupancy > 0) | (not case.fitted))
        self._emission = stored.emission(case.place)
        self._predictive = stored.predictive(case.place, self._parameters)
        self._examples = stored.examples(case.place, self._parameters)
        self._random = stored.generator(stored.names[case.place])
        self._resolution = np.nan_to_num(stored.priors(case.place).get("resolution", 0))
        self._numbers = len(stored.outline.text_columns) < len(stored.columns)

    def outlooks(self, origins: Iterable[Origin], levels: list[float], probabilities: bool) -> Iterator[Outlook]:
        """Each one's `ending` is from `endings`."""
        matched = self._stored.matched(self._place) if probabilities else None
        for origin in origins:
            figures = []
            chances: list[dict[Any, float]] = []
            for block in self._simulate(origin.sequence, origin.ending, origin.covariates):
                figures.append(self.figures(block, levels))
                if matched:
                    chances += [regime_chances(matched, step, 4) for step in self._shares(block.states)]
            yield Outlook(origin, np.vstack(figures), chances)

    def _simulate(self, sequence: Dataset, ending: np.ndarray, covariates: np.ndarray) -> Iterator[Steps]:
        """A few steps at a time, one for each row of the covariates."""
        path = self._entered[ending]
        if self._examples:
            yield from self._from_examples(self._examples, path[:, -1], len(sequence.values), len(covariates))
            return
        order = self._emission.lags
        lags = self._lags_after(sequence, path)
        states = path[:, -1]
        size = 1 if order or self._stored.transitions.is_driven else BLOCK
        for first in range(0, len(covariates), size):
            rows = covariates[first : first + size]
            block = self._follow(states, rows)
            means, values = self._emit(block.ravel(), lags, rows)
            yield Steps(block, means.reshape(*block.shape, -1), values.reshape(*block.shape, -1), rows)
            states = block[-1]
            if order:
                lags = np.concatenate([values[:, None], lags[:, :-1]], axis=1)

    def _from_examples(self, examples: Examples, states: np.ndarray, start: int, steps: int) -> Iterator[Steps]:
        """Fill each window with a fitted one of its state, beginning with the rest of any partial one."""
        width = self._emission.width
        for step in range(start, start + steps):
            if step % width == 0:
                states = self._follow(states, np.zeros((1, 0)))[0]
            if step % width == 0 or step == start:
                chosen = examples.draw(states, self._random)
            values = examples.blocks[None, chosen, step % width]
            yield Steps(states[None], values, values, np.zeros((1, 0)))

    def _lags_after(self, sequence: Dataset, path: np.ndarray) -> np.ndarray:
        """[future, lag, column], with the values of any last gap simulated."""
        order = self._emission.lags
        gap = path.shape[1] - 1
        known = sequence.values[max(len(sequence.values) - gap - order, 0) :]
        lags = np.full((len(path), order, len(sequence.columns)), np.nan)
        if len(known) == order + gap:
            lags[:] = known[:order][::-1]
        for step in range(gap):
            row = sequence.covariate_values[len(sequence.values) - gap + step]
            values = self._emit(path[:, step + 1], lags, row[None])[1]
            values = np.where(np.isnan(known[order + step]), values, known[order + step])
            lags = np.concatenate([values[:, None], lags[:, :-1]], axis=1)
        return lags

    def _follow(self, states: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        """[step, future]."""
        matrices = self._stored.transition_matrices(self._place, self._parameters, covariates)
        levels = self._random.random((len(covariates), len(states)))
        return simulate(self._parameters.k, matrices, np.arange(len(levels)) % len(matrices), states, levels)

    def _emit(self, states: np.ndarray, lags: np.ndarray, covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and the values, for some steps' states end to end."""
        context = Context(
            np.broadcast_to(lags, (len(covariates), *lags.shape)).reshape(len(states), *lags.shape[1:]),
            covariates.repeat(len(lags), axis=0) if covariates.size else np.empty((len(states), 0)),
        )
        with np.errstate(all="ignore"):  # an autoregression may explode
            means = self._predictive.mean(states, context)
            return means, self._predictive.draw(states, context, self._random) if self._numbers else means

    def _shares(self, states: np.ndarray) -> Iterator[np.ndarray]:
        """Each step's share of the futures in each state."""
        return (np.bincount(step, minlength=len(self._parameters.start)) / len(step) for step in states)

    def figures(self, steps: Steps, levels: list[float]) -> np.ndarray:
        """[step, row, figure]. The rows are the columns and then any symbols.

        The figures are the mean, the quantiles, and a symbol's probability.
        """
        states, means, values, covariates = steps
        with np.errstate(all="ignore"):
            mean = _tame_mean(means, values) if self._emission.is_unbounded else means.mean(axis=1)
        for column in self._emission.angles:
            mean[:, column] = circular_mean(values[..., column].T)
            values[..., column] = wrapped(values[..., column], mean[:, column, None])
        found = np.stack([mean, *self._rounded(_quantiles(values, levels)), np.nan * mean], axis=2)
        return with_symbols(self._stored, self._place, self._parameters, found, self._shares(states), covariates)

    def _rounded(self, quantiles: np.ndarray) -> np.ndarray:
        """To the grid that the values were rounded to, which passes through the commonest."""
        if not (rounded := self._resolution > 0).any():
            return quantiles
        grid = self._stored.remembered(self._place, "grid", lambda: _commonest(self._stored.data(self._place).values))
        steps = np.rint((quantiles - grid) / np.where(rounded, self._resolution, 1))
        return np.where(rounded, grid + steps * self._resolution, quantiles)


def regime_chances(matched: Matched, chances: np.ndarray, digits: int = 15) -> dict[Any, float]:
    """From the states' probabilities at a step, in the draws that have the likeliest number of regimes."""
    kept = matched.labels > -2
    sums = np.bincount(matched.labels[kept] % (matched.count + 1), chances[kept], matched.count + 1)
    return dict(zip([*matched.names, UNVISITED], (sums / sums.sum()).round(digits), strict=True))


def with_symbols(
    stored: StoredFit,
    index: int,
    parameters: Parameters,
    figures: np.ndarray,
    chances: Iterable[np.ndarray],
    covariates: np.ndarray,
) -> np.ndarray:
    """Add a row for any symbol to the columns' figures, from the states' probabilities at each step."""
    if "probability" not in parameters.emission:
        return figures
    by_state = partial(stored.emission(index).symbol_chances, parameters.emission, stored.priors(index))
    contexts = (Context.none(1, 0)._replace(covariates=row[None]) for row in covariates)
    mixed = [step @ by_state(context) for step, context in zip(chances, contexts, strict=True)]
    symbols = np.full((*np.shape(mixed), figures.shape[2]), np.nan)
    symbols[..., -1] = mixed
    return np.concatenate([figures, symbols], axis=1)


def _commonest(values: np.ndarray) -> np.ndarray:
    counted = (np.unique(column[~np.isnan(column)], return_counts=True) for column in values.T)
    return np.array([distinct[counts.argmax()] if len(distinct) else np.nan for distinct, counts in counted])


def _quantiles(values: np.ndarray, levels: list[float]) -> np.ndarray:
    """[level, step, column]. Each is a value that was drawn, so a count's are whole."""
    ranked = np.sort(values, axis=1)
    return ranked[:, (np.array(levels) * values.shape[1]).astype(int)].swapaxes(0, 1)


def _tame_mean(means: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean over the futures, less the pull of the wildest.

    A state with few points or none may have explosive lags or a vast mean, and its few futures would swamp a plain one.
    """
    least, low, high, most = _quantiles(np.concatenate([values, means], axis=1), [0.005, 0.025, 0.975, 0.995])
    mean = np.clip(means, least[:, None], most[:, None]).mean(axis=1)
    return np.where((low <= mean) & (mean <= high), mean, np.nan)
