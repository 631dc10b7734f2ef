"""The run loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuhmm import fields
from gpuhmm.backends import BACKENDS
from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.engine.batch import Batch
from gpuhmm.engine.snapshots import Snapshot, Unpadded
from gpuhmm.engine.start import start
from gpuhmm.models import Model

PARAMETER_DRAWS = 100  # kept for each series, over all its chains
MAX_CHAINS = 1_000_000
MAX_SWEEPS = 100_000_000


@dataclass(frozen=True)
class Settings:
    chains: int = 4
    warmup: int = 1000
    draws: int = 1000
    seed: int = 0
    backend: str = "auto"

    def __post_init__(self) -> None:
        fields.whole("chains", self.chains, 1, MAX_CHAINS)
        fields.whole("warmup", self.warmup, 0, MAX_SWEEPS)
        fields.whole("draws", self.draws, 1, MAX_SWEEPS)
        fields.whole("seed", self.seed, 0, 2**63 - 1)
        fields.choice("backend", self.backend, BACKENDS)


@dataclass(frozen=True)
class Draws:
    trace: np.ndarray  # [draw, member, chain] of `layout.DRAW`
    snapshots: dict[int, Unpadded]  # by draw
    overflowed: set[int]  # members


def sample(workspace: Workspace, batch: Batch, model: Model, settings: Settings, on_sweep: Callable[[], None]) -> Draws:
    scheduler = start(workspace, batch, model)
    workspace.reserve("trace", settings.draws * len(batch.chains))
    count = min(settings.draws, -(-PARAMETER_DRAWS // settings.chains))
    snapshot_draws = {(index + 1) * settings.draws // count - 1 for index in range(count)}
    snapshots = {}

    def record(draw: int) -> None:
        workspace.state["trace_start"] = draw * len(batch.chains)
        scheduler.run(Op.RECORD)
        if draw in snapshot_draws:
            snapshots[draw] = Snapshot(scheduler)

    for draw in range(-settings.warmup, settings.draws):
        scheduler.recorder = partial(record, draw) if draw >= 0 else None
        model.sweep(scheduler)
        scheduler.advance()
        on_sweep()
        if not len(scheduler.running):
            break
    trace = workspace.read("trace", settings.draws * len(batch.chains)).reshape(settings.draws, -1, settings.chains)
    wanted = ~np.isin(batch.chains["series"], list(scheduler.overflowed))
    return Draws(trace, {draw: snapshot.unpad(wanted) for draw, snapshot in snapshots.items()}, scheduler.overflowed)
