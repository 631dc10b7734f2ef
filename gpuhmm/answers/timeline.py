"""What smoothing, or the filter, says of each of a series' time points."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpuhmm.backends.layout import FILTERED, PREDICTED, SMOOTHED
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import starts_of
from gpuhmm.data.windows import Windows
from gpuhmm.families.emission import Context
from gpuhmm.inference.queries import Drawn, Found, Query
from gpuhmm.posterior.inferring import Case, in_groups
from gpuhmm.posterior.new_members import by_stage, learn_effects
from gpuhmm.posterior.stored_fit import StoredFit

# A level that depends on lags or covariates is averaged over some of the draws: so many at least, and for a short
# series as many as make this number of steps.
CONTEXT_DRAWS = 32
CONTEXT_STEPS = 1 << 15
LEAST_WEIGHED = 1e-6  # a state that is less probable is left out of such a level
CHUNK = 1 << 15  # predictions at a time, to stay in the cache


class Timeline(NamedTuple):
    probabilities: np.ndarray  # [step, label], with the unvisited states' last; NaN if no draw has the chosen K+
    changes: np.ndarray  # [step]
    levels: np.ndarray  # [step, column]


class Asked(NamedTuple):
    k_plus: int | None = None
    filtered: bool = False
    probabilities: bool = False
    backend: str = "auto"
    levels: bool = True
    draws: int | None = None  # a few that have the chosen number of regimes, for a quicker and rougher answer


def timelines(stored: StoredFit, cases: Iterable[Case], options: Asked) -> Iterator[tuple[Case, Timeline]]:
    """The regimes' probabilities, and all filtered figures, use only the draws with the chosen number of regimes."""
    k_plus, filtered, _, backend, *_ = options
    conditioning = FILTERED if filtered else SMOOTHED
    for group in in_groups(cases):
        asked = {}
        for case in group:
            if filtered and not stored.matched(case.place, k_plus):
                blank = np.full((len(case.data.times), 1 + len(stored.columns)), np.nan)
                yield case, Timeline(blank[:, :1], blank[:, 0], blank[:, 1:])
            else:
                asked[case.data.names[0]] = _Question(stored, case, options)
        in_context = (one.level_query() for one in asked.values() if one.means.context)
        levels = {
            query.given.name: asked[query.given.name].levels_in_context(found)
            for query, found in stored.infer(in_context, conditioning, backend)
        }
        windowed = (one.query for one in asked.values() if filtered and one.windows.width > 1)
        predicted = {query.given.name: found for query, found in stored.infer(windowed, PREDICTED, backend)}
        for query, found in stored.infer((one.query for one in asked.values()), conditioning, backend):
            name = query.given.name
            one = asked[name]
            before = one.timeline(predicted[name], None) if name in predicted else None
            yield query.given.context, _in_steps(one.timeline(found, levels.get(name)), one.windows, before)


def new_timelines(stored: StoredFit, cases: Iterable[Case], options: Asked) -> Iterator[tuple[Case, Timeline]]:
    """Of new data. A new member's effects are learned from all its steps, or for a filtered row from no later ones."""
    for group in in_groups(cases):
        if not options.filtered:
            learn_effects(stored, group, options.backend)
        found = {case.data.names[0]: (case, own) for case, own in timelines(stored, group, options)}
        for suited in by_stage(stored, group, options.backend) if options.filtered else ():
            for case, later in timelines(stored, [case for case in group if case.data.names[0] in suited], options):
                [name] = case.data.names
                for kept, own in zip(found[name][1], later, strict=True):
                    kept[suited[name]] = own[suited[name]]
        yield from found.values()


def _in_steps(found: Timeline, windows: Windows, predicted: Timeline | None) -> Timeline:
    """A smoothed change is at its window's first step. The filter learns of a window only when it is complete.

    Until then a filtered row has what was `predicted` from the windows before.
    """
    if windows.width == 1:
        return found
    if predicted is None:
        changes = np.zeros(windows.steps.sum())
        changes[windows.firsts] = found.changes
        return Timeline(windows.to_steps(found.probabilities), changes, windows.to_steps(found.levels))
    return Timeline(
        windows.when_complete(found.probabilities, windows.to_steps(predicted.probabilities)),
        windows.when_complete(found.changes, 0),
        windows.when_complete(found.levels, windows.to_steps(predicted.levels)),
    )


class _Question:
    """Builds one case's query, and turns its result into a timeline."""

    def __init__(self, stored: StoredFit, case: Case, options: Asked) -> None:
        matched = stored.matched(case.place, options.k_plus)
        own = Labels(stored, case, options.k_plus)
        labels = matched.labels[own.entered] if matched else np.full(len(own.of_states), -2)
        regimes = own.of_states
        if matched and (options.filtered or options.draws):
            draws = matched.draws[:: -(-len(matched.draws) // (options.draws or len(matched.draws)))]
            kept = np.repeat(np.bincount(draws, minlength=len(case.parameters.k)) > 0, case.parameters.k)
            case = case.under(draws)
            regimes = regimes[kept]
            labels = labels[kept]
        self._case = case
        self.windows = stored.windows(case)
        self._count = matched.count if matched else 0
        self.means = _Means(stored, case, options.levels)
        labels = np.where(labels == -1, self._count, np.maximum(labels, -1))
        label_count = max(self._count + (not case.fitted), 1)
        self.query = Query(stored.given(case), regimes, labels, label_count, self.means.terms)

    def level_query(self) -> Query:
        steps = len(self._case.data.times)
        parameters = self._case.parameters
        few = parameters.spread(max(CONTEXT_DRAWS, CONTEXT_STEPS // steps))
        self._states = np.flatnonzero(np.repeat(np.isin(np.arange(len(parameters.k)), few), parameters.k))
        return Query.at(self.query.given.under(few), np.arange(steps))

    def levels_in_context(self, found: Found) -> np.ndarray:
        """From the result of `level_query`."""
        probabilities = found.probabilities
        levels = []
        count = max(1, CHUNK * 2 // probabilities.shape[1])
        for first in range(0, len(probabilities), count):
            part = probabilities[first : first + count]
            steps, states = np.nonzero(part > LEAST_WEIGHED)
            weights = part[steps, states].astype(float)
            means = self.means.at(self._states[states], first + steps)
            totals = np.bincount(steps, weights, len(part))
            sums = np.column_stack([np.bincount(steps, weights * own, len(part)) for own in means.T])
            with np.errstate(invalid="ignore"):
                levels.append(sums / totals[:, None])
        return np.vstack(levels)

    def timeline(self, found: Found, levels: np.ndarray | None) -> Timeline:
        draws = len(self._case.parameters.k)
        label_count = self.query.label_count
        probabilities, changes = _shares(found.sums, label_count, self._count + 1, draws)
        if levels is None:
            levels = self.means.centre + self.means.unit / draws * found.sums[:, 1 + label_count :]
        return Timeline(probabilities, changes, self.means.from_average(levels))


@compiled
def _shares(sums: np.ndarray, label_count: int, width: int, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels' probabilities and the chance of a change. Rounding may have left a sum just out of its range."""
    probabilities = np.empty((len(sums), width))
    changes = np.empty(len(sums))
    for step in range(len(sums)):
        changes[step] = min(max(sums[step, 0] / draws, 0.0), 1.0)
        total = 0.0
        for label in range(width):
            probabilities[step, label] = max(sums[step, 1 + label], 0.0) if label < label_count else 0.0
            total += probabilities[step, label]
        for label in range(width):
            probabilities[step, label] = probabilities[step, label] / total if total else np.nan
    return probabilities, changes


class Labels:
    """The regime of each state that a case's paths may enter."""

    def __init__(self, stored: StoredFit, case: Case, k_plus: int | None) -> None:
        whole = stored.required_parameters(case.place)
        self.entered = (whole.occupancy > 0) | (len(whole.start) == len(case.parameters.start))
        self._labels = stored.regimes(case.place, whole, k_plus).labels[self.entered].astype(np.int64)
        self.firsts = starts_of(case.parameters.k)
        unvisited = -2 - np.arange(len(self._labels))  # each is a regime of its own
        self.of_states = np.where(self._labels >= 0, self._labels, unvisited)

    def numbered(self, drawn: Drawn) -> np.ndarray:
        """The paths, with their states numbered through all the draws."""
        return self.firsts[drawn.draws, None] + drawn.paths


class _Means:
    """The values' means in a form that can be averaged: an angle's is its cosine, and its sine follows the columns.

    Where they depend on the state alone, `terms` has them in a unit and about a centre that suit float32.
    """

    def __init__(self, stored: StoredFit, case: Case, are_wanted: bool) -> None:
        emission = stored.emission(case.place)
        count = len(case.parameters.start)
        self._angles = emission.angles * are_wanted
        self.context = Context.of(case.data, emission.lags) if emission.has_context and are_wanted else None
        self.terms = np.zeros((count, 0), np.float32)
        self.centre = self.unit = np.zeros(0)
        if not are_wanted:
            return
        self._mean = stored.means(case.place, case.parameters)
        if self.context:
            return
        means = self._averaged_form(np.arange(count), Context.none(count, len(stored.columns)))
        occupancy = case.parameters.occupancy
        self.centre = means[occupancy.argmax()]
        with np.errstate(all="ignore"):  # an empty state's mean may be vast
            gaps = means - self.centre
            self.unit = np.abs(gaps[occupancy >= min(1, occupancy.max())]).max(axis=0)
            self.terms = np.where(np.abs(gaps) > 0, np.clip(gaps / self.unit, -1e30, 1e30), 0).astype(np.float32)

    def at(self, states: np.ndarray, steps: np.ndarray) -> np.ndarray:
        assert self.context
        return self._averaged_form(states, self.context.at(steps))

    def _averaged_form(self, states: np.ndarray, context: Context) -> np.ndarray:
        with np.errstate(all="ignore"):
            means = self._mean(states, context)
        if self._angles:
            means = np.hstack([means, np.sin(means[:, self._angles])])
            means[:, self._angles] = np.cos(means[:, self._angles])
        return means

    def from_average(self, average: np.ndarray) -> np.ndarray:
        columns = average.shape[1] - len(self._angles)
        for place, column in enumerate(self._angles):
            average[:, column] = np.arctan2(average[:, columns + place], average[:, column])
        return average[:, :columns]
