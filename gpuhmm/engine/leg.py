"""One stage's sampling, in batches that fit the memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.backends.ops import Workspace
from gpuhmm.engine.batch import Batch, Member
from gpuhmm.engine.job import Piece
from gpuhmm.engine.kept import Kept
from gpuhmm.engine.memory import chains_that_fit
from gpuhmm.engine.parked import Parked, park
from gpuhmm.engine.recorder import Recorder
from gpuhmm.engine.settings import Stage
from gpuhmm.engine.start import resume, start
from gpuhmm.progress import Report

OVERFLOW = f"the slices needed more than {MAX_STATES:,} states; lower gamma, or give it a tighter prior"
TOO_LARGE = "one chain of it needs more memory than the run may use; raise memory, and add --force"
Pause = Callable[[], bool]  # asked after each sweep


@dataclass
class Leg:
    piece: Piece
    members: list[Member]
    failures: dict[int, str]  # the run's, by member
    stage: Stage
    running: np.ndarray  # members
    trace: np.ndarray  # [draw, running chain]
    parked: list[Parked]  # those still to sample come first
    kept: list[Kept] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._steps = self.piece.dataset.series_lengths[[member.index for member in self.members]]
        self._most_chains = self.trace.shape[1]  # in a batch

    def owners(self, parked: Parked) -> np.ndarray:
        return parked.chains["chain"] // len(self.piece.chains)

    def work_left(self) -> int:
        """In steps."""
        return sum(
            int(self._steps[self.owners(part)].sum()) * (self.stage.draws[-1] - part.sweeps) for part in self.parked
        )

    def fail(self, members: np.ndarray, reason: str) -> None:
        for member in np.unique(members).tolist():
            self.failures.setdefault(member, reason)

    def advance(self, backend: Backend, report: Report, pause: Pause) -> bool:
        """Returns whether it reached the stage's end."""
        while self.parked and self.parked[0].sweeps < self.stage.draws[-1]:
            swept, waiting = self._take_batch(backend, self.parked[0], report, pause)
            paused = len(swept.chains) > 0 and swept.sweeps < self.stage.draws[-1]
            parts = [swept, waiting, *self.parked[1:]] if paused else [waiting, *self.parked[1:], swept]
            self.parked = [part for part in parts if len(part.chains)]
            if paused:
                return False
        return True

    def _take_batch(self, backend: Backend, waiting: Parked, report: Report, pause: Pause) -> tuple[Parked, Parked]:
        """Returns the chains that it swept, and those still waiting. Out of memory, it sweeps none."""
        workspace, owners = backend.open(self.piece.family, self.piece.model.sliced), self.owners(waiting)
        most = min(self._most_chains, chains_that_fit(workspace, self._steps[owners], owners, waiting.chains["k"]))
        size = -(-len(owners) // -(-len(owners) // most))  # even batches
        chosen = np.arange(len(owners)) < size
        try:
            with workspace.active():
                swept = self._sweep(workspace, waiting.select(chosen), report, pause)
        except MemoryError:
            self._most_chains = (size + 1) // 2 if size > 1 else self.trace.shape[1]
            if size == 1:
                self.fail(owners[:1], TOO_LARGE)
            swept, chosen = waiting.select(np.zeros_like(chosen)), np.zeros_like(chosen)
        return swept, waiting.select(~chosen & ~np.isin(owners, list(self.failures)))

    def _sweep(self, workspace: Workspace, parked: Parked, report: Report, pause: Pause) -> Parked:
        model, chains, stage = self.piece.model, self.piece.chains, self.stage
        numbers, owners, done = parked.chains["chain"], self.owners(parked), parked.sweeps
        batch = Batch(self.members, owners, chains.start + numbers % len(chains), self.piece.settings.seed)
        scheduler = resume(workspace, batch, model, parked) if done else start(workspace, batch, model)
        columns = np.searchsorted(self.running, owners) * len(chains) + numbers % len(chains)
        recorder, steps = Recorder(scheduler, stage, numbers, self.trace, columns), int(self._steps[owners].sum())
        try:
            while done < stage.draws[-1] and len(scheduler.running):
                done += 1
                scheduler.recorder = partial(recorder.record, done) if done in stage.draws else None
                model.sweep(scheduler)
                scheduler.advance()
                report(done=steps)
                if pause():
                    break
        finally:
            scheduler.recorder = None  # or their cycle would keep the device's memory until the next collection
        recorder.fetch()
        swept = park(scheduler, numbers, done)
        self.kept += recorder.kept
        self.fail(np.delete(owners, scheduler.running), OVERFLOW)
        return swept
