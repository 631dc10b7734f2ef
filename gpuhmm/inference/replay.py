"""Draw paths, and find likelihoods, under given parameters."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import FINISHED, PADDING
from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.data.dataset import ranges
from gpuhmm.engine.sampling.batch import Layout
from gpuhmm.engine.sampling.scheduler import Scheduler
from gpuhmm.ragged import parts_of

BATCH_BYTES = 64 << 20  # beside the messages
FIRST_SWEEP = 1 << 30  # beyond any run's, so that no random number is used twice
MOST_TRIES = 256  # at a path that visits every state


class Given(NamedTuple):
    """One series' observations, and draws of parameters end to end."""

    name: str
    features: np.ndarray
    lengths: np.ndarray  # of its sequences
    k: np.ndarray  # [draw]
    coefficients: np.ndarray  # [state, coefficient]
    rows: np.ndarray  # each draw's start row, then its transition rows unless it is a mixture's
    copies: int  # paths to draw for each
    context: Any  # the caller's own


class Drawn(NamedTuple):
    draws: np.ndarray  # [path]: which each is under
    paths: np.ndarray  # [path, step]
    log_likelihoods: np.ndarray  # [path], less the family's offset


class _Task(NamedTuple):
    given: Given
    numbers: np.ndarray  # of its paths


class Replayer:
    def __init__(self, backend: Backend, family: Specialisation, ordered: bool, seed: int) -> None:
        self._backend, self._family, self._ordered, self._seed = backend, family, ordered, seed

    def replay(self, series: Iterable[Given], visit_all: bool) -> Iterator[tuple[Given, Iterator[Drawn]]]:
        """Each series with its paths, which come a few at a time. With `visit_all` they are conditional on that."""
        results = (result for tasks in self._batches(series) for result in self._run(tasks, visit_all))
        for _, parts in groupby(results, key=lambda result: result[0].name):
            given, first = next(parts)
            yield given, chain([first], (drawn for _, drawn in parts))  # noqa: B031

    def _batches(self, series: Iterable[Given]) -> Iterator[list[_Task]]:
        probe, filled = self._backend.open(self._family, False), 0.0
        tasks: list[_Task] = []
        for given in series:
            steps, room = len(given.features) + 4 * len(given.lengths), int(given.k.max()) + 8
            size = 4 * steps + room * (40 * room + 24 * self._family.parameter_count)
            share = max(size / BATCH_BYTES, 2 * (size + probe.message_bytes * steps * room) / probe.memory)
            total, most = len(given.k) * given.copies, max(1, int(1 / share))
            for first in range(0, total, most):
                task = _Task(given, np.arange(first, min(first + most, total)))
                if tasks and filled + share * len(task.numbers) > 1:
                    yield tasks
                    tasks, filled = [], 0
                tasks, filled = [*tasks, task], filled + share * len(task.numbers)
        yield from [tasks] if tasks else []

    def _run(self, tasks: list[_Task], visit_all: bool) -> Iterator[tuple[Given, Drawn]]:
        workspace, counts = self._backend.open(self._family, False), [len(task.numbers) for task in tasks]
        names, lengths = [task.given.name for task in tasks], [task.given.lengths for task in tasks]
        numbers = np.concatenate([task.numbers for task in tasks])
        layout = Layout(names, lengths, np.repeat(np.arange(len(tasks)), counts), numbers, self._seed, cut=False)
        with workspace.active():
            self._draw(self._load(workspace, layout, tasks), visit_all)
            paths, lanes = workspace.read("paths"), workspace.read("lanes")
        likelihoods = np.add.reduceat(lanes["log_likelihood"], layout.chains["first_lane"])
        for (given, paths_of), stop in zip(tasks, np.cumsum(counts), strict=True):
            first = layout.chains[stop - len(paths_of)]
            padded = paths[first["path"] :][: len(paths_of) * int(first["span"])].reshape(len(paths_of), -1)
            yield (
                given,
                Drawn(
                    paths_of // given.copies,
                    padded.compress(padded[0] != PADDING, axis=1),
                    likelihoods[stop - len(paths_of) : stop],
                ),
            )

    def _load(self, workspace: Workspace, layout: Layout, tasks: list[_Task]) -> Scheduler:
        k, coefficients, cells = map(np.concatenate, zip(*map(self._parameters, tasks), strict=True))
        chains = layout.chains.copy()
        chains["k"], chains["sweep"] = k, FIRST_SWEEP
        workspace.set(mixture=not self._ordered)
        scheduler = Scheduler(workspace, layout, chains, ops=())
        by_state = np.zeros((scheduler.extent["states"][1], self._family.coefficient_count), np.float32)
        by_state[ranges(chains["states"], k)] = coefficients
        heights, rows = 1 + k * self._ordered, np.zeros(scheduler.extent["cells"][1], np.float32)
        starts = np.repeat(chains["cells"], heights) + np.repeat(chains["room"], heights) * ranges(0 * k, heights)
        rows[ranges(starts, np.repeat(k, heights))] = cells
        with np.errstate(divide="ignore"):
            workspace.write("log_rows", np.log(rows, dtype=float))
        workspace.write("rows", rows)
        workspace.write("coefficients", by_state)
        workspace.write("values", layout.pad([task.given.features for task in tasks]))
        workspace.write("paths", np.full(chains["span"].sum(dtype=np.int64), PADDING, np.int16))
        return scheduler

    def _parameters(self, task: _Task) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        given, draws = task.given, task.numbers // task.given.copies
        cells = given.k * (1 + given.k * self._ordered)
        return given.k[draws], parts_of(given.coefficients, given.k, draws), parts_of(given.rows, cells, draws)

    def _draw(self, scheduler: Scheduler, visit_all: bool) -> None:
        ops = (Op.SAMPLE_PATHS, Op.REDO_PATHS) if self._ordered else (Op.ALLOCATE_POINTS,)
        if not visit_all:
            scheduler.run(*ops)
            return
        for _ in range(MOST_TRIES):
            scheduler.sweep((*ops, Op.TALLY), 1)
            if (visited := scheduler.chains["k_plus"] == scheduler.chains["k"]).all():
                return
            scheduler.chains["idle"][visited] = FINISHED
            scheduler.update()
