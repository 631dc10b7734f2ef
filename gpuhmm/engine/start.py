"""Put a batch on a backend, with each chain at its first path or where it was parked."""

import numpy as np

from gpuhmm.backends.cpu.clusters import cluster_paths
from gpuhmm.backends.layout import MARGIN
from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.data.dataset import ranges
from gpuhmm.engine.batch import Batch
from gpuhmm.engine.parked import CARRIED, Parked
from gpuhmm.engine.scheduler import Scheduler
from gpuhmm.models import Model
from gpuhmm.models.model import SPLIT_SHARE

SETTLING_DRAWS = 4  # a family that isn't conjugate needs a few to find the first path's clusters


def start(workspace: Workspace, batch: Batch, model: Model) -> Scheduler:
    chains = batch.chains.copy()
    chains["k"] = model.starting_states(batch.numbers)
    for name, concentration in model.concentrations().items():
        chains[name] = concentration.start
    paths = cluster_paths(chains, batch.starting_keys, batch.lanes, batch.padded("positions"))
    states = np.column_stack([-np.log(chains["k"] + 1), batch.stacked("parameters")[chains["series"]]])
    shared = batch.stacked("shared")[chains["series"]]
    chains["k_plus"] = chains["k"]  # until the paths are tallied
    scheduler = _load(workspace, batch, model, Parked(chains, shared, paths, np.repeat(states, chains["k"], axis=0)))
    for _ in range(SETTLING_DRAWS):
        scheduler.run(Op.GATHER_STATISTICS, Op.DRAW_EMISSIONS)
        scheduler.advance()
    return scheduler


def resume(workspace: Workspace, batch: Batch, model: Model, parked: Parked) -> Scheduler:
    scheduler = _load(workspace, batch, model, parked)
    scheduler.advance(SETTLING_DRAWS + parked.sweeps)
    return scheduler


def _load(workspace: Workspace, batch: Batch, model: Model, parked: Parked) -> Scheduler:
    chains = batch.chains.copy()
    for name in CARRIED:
        chains[name] = parked.chains[name]
    workspace.set(**{f"{name}_prior": concentration.prior for name, concentration in model.concentrations().items()})
    workspace.set(**model.settings(), attempts=model.attempts() * chains["collapsible"].any(), split_share=SPLIT_SHARE)
    scheduler = Scheduler(workspace, chains, batch.lanes)
    count, occupied = scheduler.extent["states"][1], ranges(chains["states"], chains["k_plus"])
    margins, parameters = np.zeros(count, MARGIN), np.zeros((count, workspace.family.parameter_count))
    margins["log_weight"][occupied], parameters[occupied] = parked.states[:, 0], parked.states[:, 1:]
    arrays = {
        "values": batch.padded("features"),
        "priors": batch.stacked("prior"),
        "shared": parked.shared,
        "paths": parked.paths,
        "parameters": parameters,
        "margins": margins,
    }
    if model.sliced:
        arrays["slices"] = np.full(len(parked.paths), 0.5, np.float32)  # the padding's: below 1, and above 0
    for name, values in (arrays | model.tables()).items():
        workspace.write(name, values)
    scheduler.run(Op.TALLY, Op.COMPACT)
    return scheduler
