"""Put a batch on a backend, with each chain at its first path or where it was parked."""

import numpy as np

from gpuhmm.backends.cpu.clusters import cluster_paths
from gpuhmm.backends.layout import MARGIN
from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.data.dataset import ranges
from gpuhmm.engine import plan
from gpuhmm.engine.batch import Batch
from gpuhmm.engine.parked import CARRIED, Parked
from gpuhmm.engine.scheduler import Scheduler
from gpuhmm.models import Model

SETTLING_DRAWS = 4  # a family that isn't conjugate needs a few to find the first path's clusters
OPEN_SLICE = 1e-30  # where the path has no state: it shuts only the moves of padded states


def first_paths(batch: Batch, model: Model, numbers: np.ndarray) -> Parked:
    """The batch's chains, which have these numbers, before their first sweep."""
    chains, parked = batch.chains.copy(), Parked.unstarted(numbers).chains
    chains["k"] = chains["k_plus"] = model.starting_states(batch.numbers)  # K+ is known once the paths are tallied
    for name, concentration in model.concentrations().items():
        chains[name] = concentration.start
    for name in CARRIED:
        parked[name] = chains[name]
    paths = cluster_paths(chains, batch.starting_keys, batch.lanes, batch.padded("positions"))
    states = np.column_stack([-np.log(chains["k"] + 1), batch.stacked("parameters")[chains["series"]]])
    return Parked(parked, batch.stacked("shared")[chains["series"]], paths, np.repeat(states, chains["k"], axis=0))


def start(workspace: Workspace, batch: Batch, model: Model, parked: Parked | None = None) -> Scheduler:
    """The chains then wait to be told when to finish."""
    scheduler = _load(workspace, batch, model, parked or first_paths(batch, model, batch.chains["number"]))
    scheduler.finish_at(SETTLING_DRAWS)
    while (left := int(scheduler.sweeps_left.max())) > 0:
        scheduler.sweep((Op.GATHER_STATISTICS, Op.DRAW_EMISSIONS), left)
    return scheduler


def _load(workspace: Workspace, batch: Batch, model: Model, parked: Parked) -> Scheduler:
    chains, sweeps = batch.chains.copy(), parked.chains["sweeps"]
    for name in CARRIED:
        chains[name] = parked.chains[name]
    chains["sweep"], chains["next_draw"] = np.where(sweeps, SETTLING_DRAWS + sweeps, 0), -1
    movable = batch.stacked("collapsible")[chains["series"]] & model.has_moves()
    chains["attempts"] = plan.attempts(chains["segments"]) * movable
    chains["split_share"] = plan.split_shares(chains["attempts"])
    workspace.set(**{f"{name}_prior": concentration.prior for name, concentration in model.concentrations().items()})
    workspace.set(**model.settings())
    scheduler = Scheduler(workspace, batch, chains, model.sweep())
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
        arrays["slices"] = np.full(len(parked.paths), OPEN_SLICE, np.float32)
    for name, values in (arrays | model.tables()).items():
        workspace.write(name, values)
    scheduler.run(Op.TALLY, Op.COMPACT)
    scheduler.look()
    return scheduler
