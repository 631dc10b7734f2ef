"""A quick account of every series' regimes over time, on one axis."""

from typing import NamedTuple

import numpy as np

from gpuhmm.answers.members import member_names
from gpuhmm.answers.timeline import Asked, timelines
from gpuhmm.data.dataset import Dataset
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.selection.choice import Dynamics

DRAWS = 16  # one tile
MOST_CELLS = 2048  # along the axis


class Course(NamedTuple):
    """Each array has an entry for each step that has a value."""

    name: str
    times: np.ndarray
    changes: np.ndarray  # the probability of one
    heights: np.ndarray  # how far its likeliest regime is from the series' usual behaviour, in standard deviations


def courses(stored: StoredFit, series: Names, backend: str) -> list[Course]:
    """Of each series, or in a fit of one series, of each member. A series with no draws has no steps."""
    found = {}
    indices = stored.indices(series)
    asked = Asked(backend=backend, levels=False, draws=DRAWS)
    for case, (probabilities, changes, _) in timelines(stored, stored.own_cases(indices), asked):
        data = case.data
        heights = _heights(data, probabilities.argmax(axis=1), stored.choices[case.place].dynamics == Dynamics.CHANGES)
        heights[np.isnan(data.values).all(axis=1)] = np.nan
        whole = Course(data.names[0], data.times, changes.astype(np.float32), heights)
        has_members = len(stored.names) == 1 and len(data.lengths) > 1
        each = _by_member(stored, whole, stored.shown_steps(0, series)) if has_members else [whole]
        found[case.place] = [Course(own.name, *(steps[~np.isnan(own.heights)] for steps in own[1:])) for own in each]
    blank = stored.outline.times, np.zeros(0), np.zeros(0)
    return [course for index in indices for course in found.get(index) or [Course(stored.names[index], *blank)]]


def _by_member(stored: StoredFit, whole: Course, shown: np.ndarray | slice) -> list[Course]:
    lengths = stored.data(0).lengths
    counts = [len(own) for own in stored.pairing.sequences.values()] if stored.members else [1] * len(lengths)
    ends = np.cumsum(lengths)[np.cumsum(counts) - 1]
    is_shown = np.broadcast_to(isinstance(shown, slice) or shown, len(whole.times))[ends - 1]
    each = zip(member_names(stored, 0), *(np.split(own, ends[:-1]) for own in whole[1:]), strict=True)
    return [Course(*own) for own, kept in zip(each, is_shown, strict=True) if kept]


def _heights(data: Dataset, states: np.ndarray, are_changes: bool) -> np.ndarray:
    """The regimes' levels in the first column, or the logs of their spreads if those differ more."""
    values = np.diff(data.values[:, 0], prepend=np.nan) if are_changes else data.values[:, 0]
    seen = ~np.isnan(values)
    if not seen.any() or not values[seen].std():
        return np.zeros(len(states), np.float32)
    standard = (values[seen] - values[seen].mean()) / values[seen].std()
    sizes = np.maximum(np.bincount(states[seen], minlength=states.max() + 1), 1)
    levels, squares = (np.bincount(states[seen], standard**power, len(sizes)) / sizes for power in (1, 2))
    spreads = np.log(np.maximum(squares - levels**2, 1e-4)) / 2
    spreads -= np.average(spreads, weights=sizes)
    # Counts that rise also spread out, so the spread decides only where the levels hardly differ.
    by_level = np.average(levels**2, weights=sizes) >= np.average(spreads**2, weights=sizes) / 16
    return (levels if by_level else spreads).astype(np.float32)[states]


class Axis:
    """The times at which any course has a step, in cells of a usual step or more."""

    def __init__(self, every: list[Course]) -> None:
        distinct = {course.times.tobytes(): course.times for course in every}
        self._stamps = np.unique(np.concatenate(list(distinct.values())))
        advances = np.concatenate([np.diff(np.searchsorted(self._stamps, own)) for own in distinct.values()])
        self.step = max(int(np.median(advances)) if len(advances) else 1, 1)
        self.width = max(self.step, -(-len(self._stamps) // MOST_CELLS))  # both count those times
        self.times = self._stamps[:: self.width]

    def cells(self, course: Course) -> np.ndarray:
        return np.searchsorted(self._stamps, course.times) // self.width

    def totals(self, course: Course, values: np.ndarray | None = None) -> np.ndarray:
        """[cell]: the sum of these values of its steps, or the number of its steps."""
        return np.bincount(self.cells(course), values, len(self.times))
