"""Take a piece through the stages, and let each series go once it has converged."""

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import DRAW
from gpuhmm.engine.batch import encode
from gpuhmm.engine.draws import Draws
from gpuhmm.engine.job import Piece
from gpuhmm.engine.leg import Leg, Pause
from gpuhmm.engine.parked import Parked
from gpuhmm.engine.settings import Stage
from gpuhmm.progress import Report
from gpuhmm.results.convergence import assess, has_converged

INTERRUPTED = "the run was interrupted before it had its draws"


class Run:
    def __init__(self, piece: Piece) -> None:
        self.piece, self.stage, self._chains = piece, 0, len(piece.chains)
        self.members, self.unfit = encode(piece.dataset, piece.model)
        self.draws = Draws.blank(piece.settings.stages(), len(self.members), self._chains)
        self.backends: set[str] = set()
        self.begin(np.arange(len(self.members)), [Parked.unstarted(len(self.members) * self._chains)])

    @staticmethod
    def abandoned(piece: Piece, stages: list[Stage]) -> "Run":
        """With no draws, in arrays of the shape that these stages give."""
        run = Run(piece)
        run.draws = Draws.blank(stages, len(run.members), len(piece.chains))
        run.draws.failures = dict.fromkeys(range(len(run.members)), INTERRUPTED)
        return run

    @property
    def finished(self) -> bool:
        return not len(self.leg.running)

    def begin(self, running: np.ndarray, parked: list[Parked]) -> None:
        """Start the present stage's leg."""
        stage, trace = (
            self.draws.stages[self.stage],
            np.zeros((len(self.draws.trace), len(running) * self._chains), DRAW),
        )
        self.leg = Leg(
            self.piece, self.members, self.draws.failures, stage, running, trace, parked if len(running) else []
        )

    def advance(self, backend: Backend, report: Report, pause: Pause) -> None:
        """Sample until the run is finished or paused."""
        self.backends.add(backend.name)
        while not self.finished and self.leg.advance(backend, report, pause):
            before = len(self.leg.running)
            self._complete()
            self._move_on(self._unsettled())
            report(planned=self.leg.work_left(), chains=(before - len(self.leg.running)) * self._chains)

    def cut_short(self, whole_stages: bool) -> None:
        """Settle for the last completed stage, or in the first, unless `whole_stages`, for the furthest chains."""
        leg, stage = self.leg, self.leg.stage
        if not self.stage:
            reached = stage.draws[-1] if whole_stages else max(part.sweeps for part in leg.parked)
            if reached >= stage.draws[0]:
                stage = Stage(*(range(sweeps.start, reached + 1, sweeps.step) for sweeps in stage))
            for part in (part for part in leg.parked if part.sweeps < stage.draws[-1]):
                leg.fail(leg.owners(part), INTERRUPTED)
            self.draws.stages, leg.trace = [stage], leg.trace[: len(stage.draws)]
            self._complete()
        self._move_on(leg.running[:0])

    def _complete(self) -> None:
        """Make the leg's draws the running members' own, and assess them."""
        draws, running = self.draws, self.leg.running
        trace = self.leg.trace.reshape(len(self.leg.trace), len(running), self._chains)
        if self.stage:
            draws.trace[:, running] = trace
        else:
            draws.trace = trace
        draws.completed[running] = self.stage + 1
        draws.add_kept(self.leg.kept)
        if (sound := ~np.isin(running, list(draws.failures))).any():
            offsets = np.array([self.members[member].encoded.log_offset for member in running[sound]])
            k_plus, likelihood = (trace[name].transpose(1, 2, 0)[sound] for name in ("k_plus", "log_likelihood"))
            draws.assessment[running[sound]] = assess(k_plus, likelihood + offsets[:, None, None])

    def _unsettled(self) -> np.ndarray:
        draws, running = self.draws, self.leg.running
        finite = np.isfinite(self.leg.trace["log_likelihood"]).all(axis=0).reshape(len(running), -1).all(axis=1)
        staying = finite & ~has_converged(draws.assessment[running]) & ~np.isin(running, list(draws.failures))
        return running[staying & (self.stage + 1 < len(draws.stages))]

    def _move_on(self, running: np.ndarray) -> None:
        """To the next stage, which keeps some of this one's draws."""
        earlier = self.leg
        if not len(running):
            self.begin(running, [])
            return
        self.stage += 1
        self.begin(
            running, [Parked.join([part.select(np.isin(earlier.owners(part), running)) for part in earlier.parked])]
        )
        rows = np.array(
            [earlier.stage.draws.index(sweep) for sweep in self.leg.stage.draws if sweep in earlier.stage.draws]
        )
        self.leg.trace[: len(rows)] = self.draws.trace[rows[:, None], running].reshape(len(rows), -1)
