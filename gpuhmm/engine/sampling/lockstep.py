"""Sweep some batches side by side. All are launched before any is looked at, so that a GPU runs them at once."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuhmm.backends.ops import Op
from gpuhmm.batches.scheduler import Scheduler
from gpuhmm.engine.sampling.recorder import Recorder
from gpuhmm.progress import Report

MOST_PASSES = 64  # sweeps between two looks at the chains
PATIENCE = 0.25  # seconds between two looks, if the backend allows
Pause = Callable[[], bool]  # asked after each look


class Loaded(NamedTuple):
    """A batch on its backend."""

    scheduler: Scheduler
    recorder: Recorder
    steps: np.ndarray  # [chain]


def sweep_together(batches: list[Loaded], ops: tuple[Op, ...], report: Report, pause: Pause) -> None:
    """Sweep them to their end, or after a pause until every chain is level with the one that is furthest on."""
    pace = least = batches[0].scheduler.workspace.least_passes
    pausing = False
    while going := [batch for batch in batches if batch.scheduler.sweeps_left.any()]:
        began = time.monotonic()
        passes = max([_launch(batch, ops, pace) for batch in going])
        done = sum(map(_look, going))
        in_time = PATIENCE * passes / max(time.monotonic() - began, 1e-9)
        pace = int(max(least, min(in_time, 2 * pace, MOST_PASSES)))
        report(done=done)
        if not pausing and (pausing := pause()):
            spared = min((one.least_left for one, _, _ in batches if not one.overflowed.all()), default=0)
            for scheduler, _, _ in batches:
                scheduler.finish_at(scheduler.chains["until"] - spared)
    for batch in batches:
        batch.recorder.fetch()


def _launch(batch: Loaded, ops: tuple[Op, ...], pace: int) -> int:
    """Returns the number of sweeps."""
    passes = batch.recorder.make_room(min(int(batch.scheduler.sweeps_left.max()), pace))
    batch.scheduler.launch(ops, passes)
    return passes


def _look(batch: Loaded) -> int:
    """Returns the steps that were swept since the last look."""
    before = batch.scheduler.chains["sweep"]
    batch.scheduler.look()
    return int(batch.steps @ (batch.scheduler.chains["sweep"] - before))
