"""Which parts of a job are done, and their results."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuhmm.engine.jobs.checkpoint_files import CheckpointFiles
from gpuhmm.engine.sampling.assemble import assemble
from gpuhmm.engine.sampling.piece import Extent, Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.results.file import Tree
from gpuhmm.results.merge import in_series_order, join_series
from gpuhmm.results.selection import take_series
from gpuhmm.settings import Stage


class Part(NamedTuple):
    extent: Extent
    read: Callable[[np.ndarray], Tree]  # the results of some of its series
    places: np.ndarray  # of its series, as `read` takes them


class MemoryStore:
    """Holds the results in memory, so it can't outlive its process."""

    files: CheckpointFiles | None = None  # only a store that outlives its process has files

    def __init__(self, job: Piece) -> None:
        self.job = job
        self.parts: list[Part] = []
        if kept := job.kept:
            self.parts.append(Part(Extent(kept.series, job.chains), partial(kept.read, job), kept.series))
        self.stopped: list[Extent] = []  # the runs that have a checkpoint, until they are begun again
        self.room = 0.0  # the bytes that the backend asks for a piece

    def add(self, extent: Extent, tree: Tree) -> None:
        self.parts.append(Part(extent, partial(take_series, tree), np.arange(len(extent.series))))

    def abandon_remaining(self, stages: list[Stage]) -> None:
        """Give the series that are left results with no draws, in the shape that these stages give."""
        for extent in self.remaining():
            self.add(extent, assemble(Run.abandoned(self.job.part(*extent), stages)))

    def save(self, run: Run) -> None:
        pass

    def begin(self, extent: Extent) -> Run:
        return Run(self.job.part(*extent))

    def free_of(self, extent: Extent) -> np.ndarray:
        """A mask of its series that could join those done or stopped. A part of some of the chains goes whole."""
        taken = np.zeros(len(extent.series), bool)
        for series, chains in self._taken():
            if not np.array_equal(series, extent.series) or _overlap(chains, extent.chains):
                taken |= np.isin(extent.series, series)
        return ~taken if extent.chains == self.job.chains else np.full(len(taken), not taken.any())

    def waiting(self, *under_way: Extent) -> np.ndarray:
        """The series of which no chain has been begun."""
        return self._other_series([series for series, _ in self._taken(*under_way)])

    def remaining(self, *under_way: Extent) -> list[Extent]:
        chains = self.job.chains
        begun = [Extent(series, gap) for series, taken in self._split(*under_way) for gap in _gaps(chains, taken)]
        waiting = self.job.split_to_fit(self.waiting(*under_way), self.room)
        return self.stopped + begun + [Extent(series, chains) for series in waiting]

    def trees(self) -> Iterator[Tree]:
        """All the results in order, no more at a time than a run holds."""
        split = [series for series, _ in self._split()]
        whole = self._other_series(split)
        runs = np.split(whole, np.flatnonzero(np.diff(whole) > 1) + 1)
        windows = split + [window for run in runs for window in self.job.split_to_fit(run)]
        windows.sort(key=lambda window: window[0])
        trees = in_series_order((tree for series in windows for tree in self._gather(series)), self.job.attributes)
        return map(self.job.finish, trees) if self.job.finish else trees

    def _other_series(self, groups: list[np.ndarray]) -> np.ndarray:
        return self.job.series[~np.isin(self.job.series, np.concatenate([[], *groups]))]

    def _taken(self, *under_way: Extent) -> list[Extent]:
        return [*(part.extent for part in self.parts), *self.stopped, *under_way]

    def _split(self, *under_way: Extent) -> Iterable[tuple[np.ndarray, list[range]]]:
        """The series whose chains are in several parts, with the chains of each."""
        found: dict[int, tuple[np.ndarray, list[range]]] = {}
        for series, chains in self._taken(*under_way):
            if chains != self.job.chains:
                found.setdefault(series[0], (series, []))[1].append(chains)
        return found.values()

    def _gather(self, series: np.ndarray) -> Iterator[Tree]:
        """A tree of these series for each range of chains."""
        shares = [(part, chosen) for part in self.parts if (chosen := np.isin(part.extent.series, series)).any()]
        for first in sorted({part.extent.chains.start for part, _ in shares}):
            alike = [(part, chosen) for part, chosen in shares if part.extent.chains.start == first]
            order = np.argsort(np.concatenate([part.extent.series[chosen] for part, chosen in alike]))
            yield take_series(join_series([part.read(part.places[chosen]) for part, chosen in alike]), order)


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


def _gaps(whole: range, taken: Iterable[range]) -> list[range]:
    ordered = sorted(taken, key=lambda chains: chains.start)
    starts = [whole.start, *(chains.stop for chains in ordered)]
    stops = [*(chains.start for chains in ordered), whole.stop]
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True) if start < stop]
