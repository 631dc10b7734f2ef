"""Gathers a batch's draws on the device, and fetches them many sweeps at a time."""

import numpy as np

from gpuhmm.backends.ops import Op
from gpuhmm.engine.kept import KEPT, Kept
from gpuhmm.engine.scheduler import Scheduler
from gpuhmm.engine.settings import Stage

HELD_DRAWS = 250
HELD_SHARE = 16  # parameters are fetched once they fill this fraction of the memory


class Recorder:
    def __init__(
        self, scheduler: Scheduler, stage: Stage, numbers: np.ndarray, trace: np.ndarray, columns: np.ndarray
    ) -> None:
        """The batch's chains have these numbers, and fill these columns of `trace`, which is [draw, chain]."""
        self.kept: list[Kept] = []
        self._scheduler, self._workspace, self._stage = scheduler, scheduler.workspace, stage
        self._numbers, self._trace, self._columns = numbers, trace, columns
        self._rows: list[int] = []  # of `trace`, held on the device
        self._draws: list[np.ndarray] = []  # whose parameters are held on the device
        self._used = 0  # of `kept`
        self._workspace.reserve("trace", min(HELD_DRAWS, len(stage.draws)) * len(numbers))

    def record(self, sweep: int) -> None:
        self._workspace.state["trace_start"] = len(self._rows) * len(self._numbers)
        self._scheduler.run(Op.RECORD)
        self._rows.append(self._stage.draws.index(sweep))
        if sweep in self._stage.parameter_draws:
            self._keep(sweep)
        if len(self._rows) == HELD_DRAWS or 8 * self._used * HELD_SHARE > self._workspace.memory:
            self.fetch()

    def fetch(self) -> None:
        if self._rows:
            held = self._workspace.read("trace", len(self._rows) * len(self._numbers)).reshape(len(self._rows), -1)
            self._trace[self._rows[0] : self._rows[-1] + 1, self._columns] = held
        if self._draws:
            self.kept.append(Kept(np.concatenate(self._draws), self._workspace.read("kept", self._used)))
        self._rows, self._draws, self._used = [], [], 0

    def _keep(self, sweep: int) -> None:
        workspace, running = self._workspace, self._scheduler.running
        draws = np.zeros(len(running), KEPT)
        draws["chain"], draws["sweep"], draws["k"] = self._numbers[running], sweep, self._scheduler.sizes[running]
        draws["length"] = Kept.lengths(draws["k"], workspace.family.parameter_count, not workspace.state["mixture"][0])
        workspace.write("places", self._used + np.cumsum(draws["length"]) - draws["length"])
        self._used += int(draws["length"].sum())
        workspace.reserve("kept", self._used, keep=True)
        self._scheduler.run(Op.KEEP)
        self._draws.append(draws)
