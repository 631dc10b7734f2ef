"""Draw paths under given parameters, with the sampler's own operations."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import FINISHED, PADDING
from gpuhmm.backends.ops import Op
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.batches.layout import Layout
from gpuhmm.batches.scheduler import Scheduler
from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.inference.queries import Drawn, Given
from gpuhmm.ragged import in_batches

PATHS = 400  # for a series, at least, where an answer is their average
BATCH_BYTES = 64 << 20  # beside the messages
FIRST_SWEEP = 1 << 30  # beyond any run's, so that no random number is used twice
MOST_TRIES = 256  # at a path that visits every state
SHRINKAGE = 16  # a batch is made anew once it can shrink so many times,
FEW_CHAINS = 256  # if it has more chains than this


class Request(NamedTuple):
    given: Given
    draws: np.ndarray  # those that get paths
    paths: int  # that all the series' draws would get between them, at least

    @property
    def copies(self) -> int:
        """Paths for each draw."""
        return -(-self.paths // len(self.given.k))


class _Task(NamedTuple):
    request: Request
    numbers: np.ndarray  # of its paths


class Replayer:
    def __init__(self, backend: Backend, family: Specialisation, ordered: bool, seed: int) -> None:
        self._workspace = backend.open(family, False)
        self._family = family
        self._ordered = ordered
        self._seed = seed

    def replay(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Iterator[Drawn]]]:
        """Each request with its paths, which come a few at a time."""
        for _, parts in groupby(self._run(requests), key=lambda result: id(result[0])):
            request, first = next(parts)
            yield request, chain([first], (drawn for _, drawn in parts))  # noqa: B031

    def _tasks(self, requests: Iterable[Request]) -> Iterator[tuple[_Task, float]]:
        """Each with its share of a batch."""
        workspace = self._workspace
        for request in requests:
            given = request.given
            steps = len(given.features) + 4 * len(given.lengths)
            room = int(given.k.max()) + 8
            size = 4 * steps + room * (40 * room + 24 * self._family.parameter_count)
            size += 4 * steps * self._family.feature_count * bool(given.members)
            share = max(size / BATCH_BYTES, 2 * (size + workspace.message_bytes * steps * room) / workspace.memory)
            numbers = (request.draws[:, None] * request.copies + np.arange(request.copies)).ravel()
            most = max(1, int(1 / share))
            for first in range(0, len(numbers), most):
                task = _Task(request, numbers[first : first + most])
                yield task, share * len(task.numbers)

    def _run(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Drawn]]:
        for tasks in in_batches(self._tasks(requests)):
            for task, paths in zip(tasks, self._paths(tasks, 0), strict=True):
                yield task.request, Drawn(task.numbers // task.request.copies, paths)

    def _paths(self, tasks: list[_Task], tries: int) -> list[np.ndarray]:
        """Draw each task's paths, after this many failed `tries`.

        A path that must visit all its states is drawn again until it does. Once most do, the others go on in a batch of
        their own, with the random numbers that they would have had.
        """
        counts = np.array([len(task.numbers) for task in tasks])
        visits_all = np.repeat([task.request.given.visits_all for task in tasks], counts)
        ops = (Op.SAMPLE_PATHS, Op.REDO_PATHS) if self._ordered else (Op.ALLOCATE_POINTS,)
        scheduler = self._load(tasks, FIRST_SWEEP + tries)
        while True:
            scheduler.sweep((*ops, Op.TALLY), 1)
            tries += 1
            failed = visits_all & (scheduler.chains["k_plus"] < scheduler.chains["k"]) & (tries < MOST_TRIES)
            if failed.sum() * SHRINKAGE <= len(failed) and (len(failed) > FEW_CHAINS or not failed.any()):
                break
            scheduler.chains["idle"][~failed] = FINISHED
            scheduler.update()
        firsts = scheduler.chains[starts_of(counts)]
        padded = self._workspace.peek("paths")
        found = [_unpadded(padded, *own) for own in zip(firsts["path"], firsts["span"], counts, strict=True)]
        masks = {place: own for place, own in enumerate(np.split(failed, starts_of(counts)[1:])) if own.any()}
        again = [tasks[place]._replace(numbers=tasks[place].numbers[own]) for place, own in masks.items()]
        for (place, own), paths in zip(masks.items(), self._paths(again, tries) if again else [], strict=True):
            found[place][own] = paths
        return found

    def _load(self, tasks: list[_Task], sweep: int) -> Scheduler:
        workspace = self._workspace
        each = [task.request.given.under(task.numbers // task.request.copies) for task in tasks]
        k = np.concatenate([given.k for given in each])
        cells = np.concatenate([given.rows for given in each])
        numbers = np.concatenate([task.numbers for task in tasks])
        # Where members vary, each path is laid out as a series, with rows of its own.
        features = [own for given in each for own in (given.rows_by_draw() if given.members else [given.features])]
        series = [given for given in each for _ in range(len(given.k) if given.members else 1)]
        owners = np.repeat(np.arange(len(series)), [1 if given.members else len(given.k) for given in series])
        names = [given.name for given in series]
        layout = Layout(names, [given.lengths for given in series], owners, numbers, self._seed, cut=False)
        chains = layout.chains.copy()
        chains["k"] = k
        chains["sweep"] = sweep
        workspace.set(mixture=not self._ordered)
        scheduler = Scheduler(workspace, layout, chains, ops=())
        by_state = np.zeros((scheduler.extent["states"][1], self._family.coefficient_count), np.float32)
        by_state[ranges(chains["states"], k)] = np.concatenate([given.coefficients for given in each])
        heights = 1 + k * self._ordered
        starts = np.repeat(chains["cells"], heights) + np.repeat(chains["room"], heights) * ranges(0 * k, heights)
        places = ranges(starts, np.repeat(k, heights))
        rows = np.zeros(scheduler.extent["cells"][1], np.float32)
        rows[places] = cells
        workspace.write("rows", rows)
        log_rows = np.zeros(len(rows))
        with np.errstate(divide="ignore"):
            log_rows[places] = np.log(cells, dtype=float)
        workspace.write("log_rows", log_rows)
        workspace.write("coefficients", by_state)
        workspace.write("values", layout.pad(features))
        workspace.write("paths", np.full(chains["span"].sum(dtype=np.int64), PADDING, np.int16))
        return scheduler


def _unpadded(paths: np.ndarray, start: int, span: int, count: int) -> np.ndarray:
    """[path, step], of some neighbouring chains of one series."""
    rows = paths[start : start + count * int(span)].reshape(count, span)
    steps = np.flatnonzero(rows[0] != PADDING)
    return rows[:, : len(steps)].copy() if steps[-1] < len(steps) else rows.take(steps, axis=1)
