"""Sample a job's pieces in this process."""

import math
import time

from gpuhmm.backends import Backend
from gpuhmm.engine.assemble import assemble
from gpuhmm.engine.job import Piece
from gpuhmm.engine.ledger import Ledger
from gpuhmm.engine.run import Run
from gpuhmm.engine.signals import Stop
from gpuhmm.progress import Report


def sample(backend: Backend, ledger: Ledger, report: Report, stop: Stop) -> None:
    """If stopped, it leaves a checkpoint in a durable ledger, and otherwise the draws so far."""
    run, every = ledger.unfinished(), ledger.job.settings.checkpoint_every if ledger.durable else math.inf
    pieces = ledger.remaining(run.piece.extent) if run else ledger.remaining()
    report(planned=sum(piece.first_work for piece in pieces))
    if run:
        report(planned=run.leg.work_left(), chains=(len(run.members) - len(run.leg.running)) * len(run.piece.chains))
    due = time.monotonic() + every

    def pause() -> bool:
        return bool(stop) or time.monotonic() >= due

    while run or (pieces and not stop):
        run = run or Run(pieces.pop(0))
        run.advance(backend, report, pause)
        if stop and not ledger.durable:
            _keep_draws_so_far(run, pieces, ledger)
            return
        if run.finished:
            report(chains=len(run.unfit) * len(run.piece.chains))
            ledger.add(run.piece, assemble(run))
            run, again = None, ledger.remaining(*(piece.extent for piece in pieces))  # series that it gave back
            report(planned=sum(piece.first_work for piece in again), chains=-sum(piece.extent.size for piece in again))
            pieces += again
        else:
            ledger.save(run)
            if stop:
                return
            due = time.monotonic() + every


def _keep_draws_so_far(run: Run, unreached: list[Piece], ledger: Ledger) -> None:
    if not run.finished:
        run.cut_short(whole_stages=bool(ledger.parts))
    ledger.add(run.piece, assemble(run))
    for piece in unreached:
        ledger.add(piece, assemble(Run.abandoned(piece, run.draws.stages)))
