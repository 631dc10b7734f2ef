"""Sample a job in this process. At each check, waiting series take the places of those that have finished."""

import math
import time

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.engine.jobs.memory_store import MemoryStore
from gpuhmm.engine.jobs.signals import Stop
from gpuhmm.engine.sampling.assemble import assemble
from gpuhmm.engine.sampling.piece import Extent
from gpuhmm.engine.sampling.run import Run
from gpuhmm.progress import Report
from gpuhmm.results.selection import take_series
from gpuhmm.terminal import say


def sample(backend: Backend, store: MemoryStore, report: Report, stop: Stop) -> None:
    """If stopped, it leaves a checkpoint if the store has files, and otherwise the draws so far."""
    job = store.job
    run = None
    store.room = backend.piece_bytes
    report(planned=sum(map(job.first_work, store.remaining())))
    every = job.settings.checkpoint_every if store.files else math.inf
    due = time.monotonic() + every

    def pause() -> bool:
        return bool(stop) or time.monotonic() >= due

    while run or (not stop and store.remaining()):
        run = run or _begin(store, report)
        if run.advance(backend, report, pause) and (run.finished or not stop):
            run = _refill(run, store, report)
        if run and stop:
            store.save(run) if store.files else _keep_draws_so_far(run, store)
            return
        if run and pause():
            try:
                store.save(run)
            except OSError as error:
                say(f"A checkpoint failed ({error.strerror}). The run goes on.")
            due = time.monotonic() + every


def _begin(store: MemoryStore, report: Report) -> Run:
    """Progress has counted it as new, though it may come from a checkpoint."""
    run = store.begin(store.remaining()[0])
    finished = (len(run.members) - len(run.epoch.running)) * len(run.piece.chains)
    report(planned=run.work_left() - store.job.first_work(run.piece.extent), chains=finished)
    return run


def _refill(run: Run, store: MemoryStore, report: Report) -> Run | None:
    """Hand over the finished series, if no others are left or waiting ones can have their places."""
    piece = run.piece
    staying = run.unfinished_series
    joining = store.job.room_beside(staying, store.waiting(piece.extent), store.room) if len(staying) else staying
    if len(staying) and not len(joining):
        return run
    if len(leaving := np.flatnonzero(~np.isin(piece.series, staying))):
        report(chains=len(run.unfit) * len(piece.chains))
        store.add(Extent(piece.series[leaving], piece.chains), take_series(assemble(run), leaving))
    return run.carried_into(store.job.part(np.union1d(staying, joining), piece.chains)) if len(staying) else None


def _keep_draws_so_far(run: Run, store: MemoryStore) -> None:
    run.cut_short(whole_stages=bool(store.parts))
    store.add(run.piece.extent, assemble(run))
    store.abandon_remaining(run.draws.stages)
