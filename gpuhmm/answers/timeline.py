"""What the paths, or the filter, say of each of one series' time points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuhmm.answers.source import Case, Source
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import ends_of, ranges, starts_of
from gpuhmm.families.emission import Context
from gpuhmm.inference.filtering import Filter
from gpuhmm.inference.replay import Drawn
from gpuhmm.regimes.visits import go_betweens, without_go_betweens

CONTEXT_DRAWS = 16  # for a filtered level that depends on lags or covariates


class Timeline(NamedTuple):
    probabilities: np.ndarray  # [step, label], with the unvisited states' last; NaN if no draw has the chosen K+
    changes: np.ndarray  # [step]
    levels: np.ndarray  # [step, column]


def smoothed(source: Source, case: Case, drawn: Iterator[Drawn], k_plus: int | None) -> Timeline:
    data, parameters, matched = case.data, case.parameters, source.matched(case.place, k_plus)
    regimes = Labels(source, case, k_plus)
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


def filtered(source: Source, case: Case, k_plus: int | None) -> Timeline:
    """From the draws that have the chosen number of regimes."""
    steps = len(case.data.times)
    if not (matched := source.matched(case.place, k_plus)):
        return Timeline(
            np.full((steps, 1), np.nan), np.full(steps, np.nan), np.full((steps, len(source.columns)), np.nan)
        )
    regimes = Labels(source, case, k_plus)
    labels = matched.labels[regimes.entered]
    case, chosen = case._replace(parameters=case.parameters.select(matched.draws)), labels > -2
    forward, means = Filter(source.observed(case)[0], case.parameters, regimes.of_states[chosen]), _Means(source, case)
    centre = np.nan_to_num(np.median(means.by_state, axis=0))  # so that floats hold the differences
    weights = forward.weights(
        np.hstack(
            [np.eye(matched.count + 1)[labels[chosen]], np.clip(np.nan_to_num(means.by_state - centre), -1e30, 1e30)]
        )
    )
    few = case.parameters.spread(CONTEXT_DRAWS * source.emission(case.place).has_context)
    states, sums, changes, own = ranges(starts_of(case.parameters.k)[few], case.parameters.k[few]), [], [], []
    for part in forward.run():
        sums.append(part.probabilities @ weights)
        changes.append(part.changes.mean(axis=1))
        own.append(part.probabilities[:, forward.places[states]])
    probabilities, levels = np.split(np.vstack(sums, dtype=float), [matched.count + 1], axis=1)
    levels = centre + levels / len(matched.draws)
    for state, chances in zip(states, np.vstack(own).T[..., None], strict=True):
        levels += np.where(chances > 0, chances * means.along(np.full(steps, state)), 0) / len(few)
    return Timeline(
        probabilities / probabilities.sum(axis=1, keepdims=True), np.concatenate(changes), means.from_average(levels)
    )


class Labels:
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
