"""Put a batch on a backend, with each chain at its first path."""

import numpy as np

from gpuhmm.backends.cpu.clusters import cluster_paths
from gpuhmm.backends.layout import MARGIN
from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.engine.batch import Batch
from gpuhmm.engine.scheduler import Scheduler
from gpuhmm.models import Model
from gpuhmm.models.model import SPLIT_SHARE

SETTLING_DRAWS = 4  # a family that isn't conjugate needs a few to find the first path's clusters


def start(workspace: Workspace, batch: Batch, model: Model) -> Scheduler:
    chains = batch.chains.copy()
    chains["k"] = model.starting_states(batch.numbers)
    for name, concentration in model.concentrations().items():
        chains[name] = concentration.start
        workspace.set(**{f"{name}_prior": concentration.prior})
    workspace.set(**model.settings(), attempts=model.attempts() * chains["collapsible"].any(), split_share=SPLIT_SHARE)
    scheduler = Scheduler(workspace, chains, batch.lanes)
    paths = cluster_paths(chains, batch.lanes, batch.padded("positions"))
    owners = np.repeat(np.arange(len(chains)), scheduler.slots["room"] + 1)
    parameters = np.zeros((len(owners), workspace.family.parameter_count))
    parameters[:] = batch.stacked("parameters")[chains["series"][owners]]
    margins = np.zeros(len(owners), MARGIN)
    margins["log_weight"] = -np.log(chains["k"][owners] + 1)
    arrays = {
        "values": batch.padded("features"),
        "priors": batch.stacked("prior"),
        "shared": batch.stacked("shared")[chains["series"]],
        "paths": paths,
        "parameters": parameters,
        "margins": margins,
    }
    if model.sliced:
        arrays["slices"] = np.full(len(paths), 0.5, np.float32)  # the padding's: below 1, and above 0
    for name, values in (arrays | model.tables()).items():
        workspace.write(name, values)
    scheduler.run(Op.TALLY, Op.COMPACT)
    for _ in range(SETTLING_DRAWS):
        scheduler.run(Op.GATHER_STATISTICS, Op.DRAW_EMISSIONS)
        scheduler.advance()
    return scheduler
