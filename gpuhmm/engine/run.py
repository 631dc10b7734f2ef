"""The run loop: sweep through the stages, and let each series go once it has converged."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from gpuhmm.backends.layout import DRAW
from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.engine.batch import Batch
from gpuhmm.engine.settings import Settings, Stage
from gpuhmm.engine.snapshots import Snapshot, Unpadded
from gpuhmm.engine.start import start
from gpuhmm.models import Model
from gpuhmm.results.convergence import ASSESSMENT, assess, has_converged

Report = Callable[
    [int, int, int], None
]  # of the sweeps done, the sweep of the next check, and the series still running


class Draws:
    """What a run keeps of each member."""

    def __init__(self, members: int, chains: int, draws: int) -> None:
        self.trace = np.zeros((draws, members, chains), DRAW)
        self.snapshots: dict[int, list[Unpadded]] = defaultdict(list)  # by draw
        self.assessment = np.full(members, np.nan, ASSESSMENT)
        self.sweeps, self.thinning = np.zeros(members, np.int64), np.zeros(members, np.int64)
        self.overflowed: set[int] = set()


class Run:
    def __init__(self, workspace: Workspace, batch: Batch, model: Model, settings: Settings) -> None:
        self._workspace, self._model, self._chains = workspace, model, settings.chains
        self._stages = settings.stages()
        self._scheduler = start(workspace, batch, model)
        self._draws = Draws(len(batch.members), settings.chains, len(self._stages[0].draws))
        self._snapshots: dict[int, Snapshot] = {}  # by sweep
        self._done = 0  # sweeps

    def finish(self, report: Report) -> Draws:
        for previous, stage in zip([None, *self._stages], self._stages, strict=False):
            self._sweep_through(stage, report)
            if not len(self._scheduler.running):
                break
            self._gather(previous, stage)
            self._release(stage)
        self._draws.overflowed = self._scheduler.overflowed
        return self._draws

    def _members(self) -> np.ndarray:
        return self._scheduler.running[:: self._chains] // self._chains

    def _sweep_through(self, stage: Stage, report: Report) -> None:
        scheduler, width = self._scheduler, len(self._scheduler.sizes)
        self._snapshots = {sweep: held for sweep, held in self._snapshots.items() if sweep in stage.parameter_draws}
        self._workspace.reserve("trace", len(stage.draws) * width)

        def record() -> None:
            self._workspace.state["trace_start"] = stage.draws.index(self._done) * width
            scheduler.run(Op.RECORD)
            if self._done in stage.parameter_draws:
                self._snapshots[self._done] = Snapshot(scheduler)

        while self._done < stage.draws[-1] and len(scheduler.running):
            self._done += 1
            scheduler.recorder = record if self._done in stage.draws else None
            self._model.sweep(scheduler)
            scheduler.advance()
            report(self._done, stage.draws[-1], len(scheduler.running) // self._chains)

    def _gather(self, previous: Stage | None, stage: Stage) -> None:
        """Join this stage's draws to those that it keeps from the one before."""
        trace = self._draws.trace
        recorded = self._workspace.read("trace", trace.size).reshape(trace.shape)
        if previous is None:
            self._draws.trace = recorded
            return
        kept, members = (
            [previous.draws.index(sweep) for sweep in stage.draws if sweep in previous.draws],
            self._members(),
        )
        trace[: len(kept), members] = trace[np.array(kept)[:, None], members]
        trace[len(kept) :, members] = recorded[len(kept) :, members]

    def _release(self, stage: Stage) -> None:
        draws, members = self._draws, self._members()
        k_plus, log_likelihood = (
            draws.trace[name][:, members].transpose(1, 2, 0) for name in ("k_plus", "log_likelihood")
        )
        draws.assessment[members] = assess(k_plus, log_likelihood)
        draws.sweeps[members], draws.thinning[members] = self._done, stage.draws.step
        broken = ~np.isfinite(log_likelihood).all(axis=(1, 2))
        leaving = members[has_converged(draws.assessment[members]) | broken | (stage is self._stages[-1])]
        wanted = np.isin(np.arange(len(self._scheduler.sizes)) // self._chains, leaving)
        for sweep, snapshot in self._snapshots.items() if len(leaving) else ():
            draws.snapshots[stage.draws.index(sweep)].append(snapshot.unpad(wanted))
        self._scheduler.retire(leaving)
