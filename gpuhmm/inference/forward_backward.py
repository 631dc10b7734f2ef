"""Filter and smooth many series under their stored draws. `docs/method.md` explains which draws get paths instead."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import SMOOTHED
from gpuhmm.backends.smoothing.backward import MOST_UNVISITED
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import starts_of
from gpuhmm.device.intrinsics import WIDTH
from gpuhmm.inference import replay
from gpuhmm.inference.queries import Drawn, Found, Query
from gpuhmm.inference.walks import Task, run_walks, tile_bytes
from gpuhmm.ragged import in_batches


class ForwardBackward:
    def __init__(self, backend: Backend, family: Specialisation, ordered: bool, seed: int) -> None:
        self._workspace = backend.open(family, False)
        self._replayer = replay.Replayer(backend, family, ordered, seed)
        self._ordered = ordered

    def run(self, queries: Iterable[Query], conditioning: int) -> Iterator[tuple[Query, Found]]:
        each = (
            Task(query, np.argsort(-query.given.k, kind="stable"), Found.blank(query), self._share(query))
            for query in queries
        )
        for tasks in in_batches((task, task.share * len(task.draws)) for task in each):
            self._walk(tasks, conditioning)
            if conditioning == SMOOTHED:
                self._replace_by_paths(tasks)
            yield from ((task.query, task.found) for task in tasks)

    def _share(self, query: Query) -> float:
        """Of a batch, for each of its draws."""
        arrays, scratch = tile_bytes(query)
        on_device = arrays + scratch * (not self._workspace.on_host)  # on the host only the threads have scratch
        return max(arrays / replay.BATCH_BYTES, 2 * on_device / self._workspace.memory) / WIDTH

    def _walk(self, tasks: list[Task], conditioning: int) -> None:
        for batch in in_batches(part for task in tasks for part in self._parts(task)):
            run_walks(self._workspace, batch, conditioning, self._ordered)

    def _parts(self, task: Task) -> Iterator[tuple[Task, float]]:
        """Each with its share of a batch. A task goes a member at a time, and if that is too large, in whole tiles."""
        for steps, given in task.query.given.by_member():
            slots = slice(*np.searchsorted(task.query.kept, [steps.start, steps.stop]))
            query = task.query._replace(given=given, kept=task.query.kept[slots] - steps.start)
            sums, probabilities, log_densities, *of_all = task.found
            found = Found(sums[steps], probabilities[slots], log_densities[slots], *of_all)
            share = self._share(query)
            most = WIDTH * max(1, int(1 / (WIDTH * share)))
            for first in range(0, len(task.draws), most):
                draws = task.draws[first : first + most]
                yield task._replace(query=query, draws=draws, found=found), share * len(draws)

    def _replace_by_paths(self, tasks: list[Task]) -> None:
        """Take out what plain smoothing gave for the draws that need paths, and put in their paths' averages."""
        tasks = [task._replace(draws=task.draws[_needs_paths(task)[task.draws]], sign=-1) for task in tasks]
        tasks = [task for task in tasks if len(task.draws)]
        self._walk([task for task in tasks if task.query.sum_count], SMOOTHED)
        requests = []
        for task in tasks:
            given = task.query.given
            chosen = np.bincount(task.draws, minlength=len(given.k)) > 0
            task.found.probabilities[:, np.repeat(chosen, given.k) if task.query.keeps_states else []] = 0
            requests.append(replay.Request(given._replace(context=task), np.flatnonzero(chosen), replay.PATHS))
        for request, drawn in self._replayer.replay(requests):
            for part in drawn:
                _add_paths(request.given.context, part, 1 / request.copies)


def _needs_paths(task: Task) -> np.ndarray:
    """A mask of the draws."""
    given = task.query.given
    doubtful = np.add.reduceat(task.found.chance_unvisited, starts_of(given.k)) > MOST_UNVISITED
    return doubtful & given.visits_all


def _add_paths(task: Task, drawn: Drawn, weight: float) -> None:
    query = task.query
    firsts = starts_of(query.given.k)[drawn.draws]
    if len(query.kept) and query.keeps_states:
        cells = np.arange(len(query.kept)), firsts[:, None] + drawn.paths[:, query.kept]
        np.add.at(task.found.probabilities, cells, np.float32(weight))
    if query.sum_count:
        states = query.regimes, query.labels, query.terms
        _add_to_sums(drawn.paths, firsts, query.given.lengths, *states, weight, task.found.sums)


@compiled
def _add_to_sums(
    paths: np.ndarray,
    firsts: np.ndarray,
    lengths: np.ndarray,
    regimes: np.ndarray,
    labels: np.ndarray,
    terms: np.ndarray,
    weight: float,
    sums: np.ndarray,
) -> None:
    first_term = sums.shape[1] - terms.shape[1]
    for path, first in enumerate(firsts):
        start = 0
        for length in lengths:
            regime = regimes[first + paths[path, start]]
            for step in range(start, start + length):
                state = first + paths[path, step]
                if regimes[state] != regime:
                    regime = regimes[state]
                    sums[step, 0] += weight
                if labels[state] >= 0:
                    sums[step, 1 + labels[state]] += weight
                for term in range(terms.shape[1]):
                    sums[step, first_term + term] += weight * terms[state, term]
            start += length
