"""Sample a job in this process. At each check, waiting series take the places of those that have finished."""

import math
import time

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.engine.assemble import assemble
from gpuhmm.engine.job import Extent
from gpuhmm.engine.ledger import Ledger
from gpuhmm.engine.run import Run
from gpuhmm.engine.signals import Stop
from gpuhmm.progress import Report
from gpuhmm.results.excerpt import take_series
from gpuhmm.terminal import say


def sample(backend: Backend, ledger: Ledger, report: Report, stop: Stop) -> None:
    """If stopped, it leaves a checkpoint in a ledger that has a store, and otherwise the draws so far."""
    job, run = ledger.job, None
    report(planned=sum(map(job.first_work, ledger.remaining())))
    every = job.settings.checkpoint_every if ledger.store else math.inf
    due = time.monotonic() + every

    def pause() -> bool:
        return bool(stop) or time.monotonic() >= due

    while run or (not stop and ledger.remaining()):
        run = run or _begin(ledger, report)
        if run.advance(backend, report, pause) and (run.finished or not stop):
            run = _refill(run, ledger, report)
        if run and stop:
            ledger.save(run) if ledger.store else _keep_draws_so_far(run, ledger)
            return
        if run and pause():
            try:
                ledger.save(run)
            except OSError as error:
                say(f"A checkpoint failed ({error.strerror}). The run goes on.")
            due = time.monotonic() + every


def _begin(ledger: Ledger, report: Report) -> Run:
    """Progress has counted it as new, though it may come from a checkpoint."""
    run = ledger.begin(ledger.remaining()[0])
    finished = (len(run.members) - len(run.leg.running)) * len(run.piece.chains)
    report(planned=run.work_left() - ledger.job.first_work(run.piece.extent), chains=finished)
    return run


def _refill(run: Run, ledger: Ledger, report: Report) -> Run | None:
    """Hand over the finished series, if no others are left or waiting ones can have their places."""
    piece, staying = run.piece, run.unfinished_series
    joining = ledger.job.room_beside(staying, ledger.waiting(piece.extent)) if len(staying) else staying
    if len(staying) and not len(joining):
        return run
    if len(leaving := np.flatnonzero(~np.isin(piece.series, staying))):
        report(chains=len(run.unfit) * len(piece.chains))
        ledger.add(Extent(piece.series[leaving], piece.chains), take_series(assemble(run), leaving))
    return run.carried_into(ledger.job.part(np.union1d(staying, joining), piece.chains)) if len(staying) else None


def _keep_draws_so_far(run: Run, ledger: Ledger) -> None:
    run.cut_short(whole_stages=bool(ledger.parts))
    ledger.add(run.piece.extent, assemble(run))
    for extent in ledger.remaining():
        ledger.add(extent, assemble(Run.abandoned(ledger.job.part(*extent), run.draws.stages)))
