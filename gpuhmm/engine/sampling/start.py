"""Put a batch on a backend, with each chain at its first path or its saved state."""

import numpy as np

from gpuhmm.backends.layout import KEPT_BLOCKS, MARGIN, PADDING, SETTLING_DRAWS
from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.batches import plan
from gpuhmm.batches.scheduler import Scheduler
from gpuhmm.data.dataset import ranges
from gpuhmm.engine.sampling.batch import Batch
from gpuhmm.engine.sampling.chain_state import CARRIED, ChainState, kept_places
from gpuhmm.engine.sampling.clusters import cluster_paths
from gpuhmm.engine.sampling.constraints import Renumbering, constrain
from gpuhmm.engine.sampling.effects import lined_up, load_effects, starting_effects
from gpuhmm.models import Model

CLIMBS = 6  # Newton steps in each settling draw, for the parameters that aren't conjugate
OPEN_SLICE = 1e-30  # where the path has no state: it shuts only the transitions of padded states


def first_paths(
    batch: Batch, model: Model, numbers: np.ndarray, is_given: bool = False, renumbering: Renumbering | None = None
) -> ChainState:
    """The batch's chains, which have these numbers, before their first sweep.

    If the whole model `is_given`, nothing will be drawn from these paths, and any will do.
    """
    chains = batch.chains.copy()
    chain_state = ChainState.unstarted(numbers).chains
    named = batch.stacked("named")[chains["series"]]
    labels = model.transitions.labels
    chains["k"] = np.maximum(model.starting_states(batch.numbers), named)
    for name, concentration in model.concentrations.items():
        chains[name] = concentration.start
    places = batch.step_places()
    paths = _in_one_state(chains, places) if is_given else _clustered(chains, batch)
    _start_warm(chains, paths, places, batch, model)
    k = chains["k"] = chains["k_plus"] = np.maximum(chains["k"], named)  # K+ is known once the paths are tallied
    for name in CARRIED:
        chain_state[name] = chains[name]
    first = batch.stacked("parameters")[chains["series"]]
    first = np.repeat(first, k, axis=0) if first.ndim == 2 else np.vstack(first)
    states = np.column_stack([np.repeat(-np.log(k + 1), k), first])
    if labels.numbered or labels.columns:
        states[:, 1 + batch.members[0].encoded.label_place] = ranges(0 * k, k)
    if (labels.numbered or labels.columns) and not is_given:
        constrain(paths, places, batch, k, labels, renumbering or {})
    # Impossible rows let the first proposal pass.
    rows = np.full((k * (k + 1)).sum() * model.transitions.start.stationary, -np.inf)
    started = ChainState(chain_state, batch.stacked("shared")[chains["series"]], paths, states, rows)
    return started.with_effects(starting_effects(batch))


def _clustered(chains: np.ndarray, batch: Batch) -> np.ndarray:
    positions = batch.pad([lined_up(series).encoded.positions for series in batch.members])
    return cluster_paths(chains, batch.starting_keys, batch.lanes, positions)


def _in_one_state(chains: np.ndarray, places: list[np.ndarray]) -> np.ndarray:
    paths = np.full(chains["span"].sum(dtype=np.int64), PADDING, np.int16)
    for first, series in zip(chains["path"], chains["series"], strict=True):
        paths[first + places[series]] = 0
    return paths


def _start_warm(chains: np.ndarray, paths: np.ndarray, places: list[np.ndarray], batch: Batch, model: Model) -> None:
    for chain, number in zip(chains, batch.numbers, strict=True):
        if (warm := batch.members[chain["series"]].warm) and warm.paths.min(axis=0).max() >= 0:
            row = number % len(warm.paths)
            paths[chain["path"] + places[chain["series"]]] = warm.paths[row]
            chain["k"] = getattr(model, "states", max(warm.paths[row].max() + 1, 1))
            for name, concentration in model.concentrations.items():  # a stored draw may have been rounded to 0
                chain[name] = concentration.learned and warm.concentrations[name][row] or concentration.start


def start(workspace: Workspace, batch: Batch, model: Model, chain_state: ChainState | None = None) -> Scheduler:
    """Load the batch and make its settling draws. The chains then wait to be told when to finish."""
    scheduler = _load(workspace, batch, model, chain_state or first_paths(batch, model, batch.chains["number"]))
    scheduler.finish_at(SETTLING_DRAWS)
    while (left := int(scheduler.sweeps_left.max())) > 0:
        scheduler.sweep((Op.GATHER_STATISTICS, *[Op.UPDATE_PARAMETERS] * CLIMBS, Op.DRAW_EMISSIONS), left)
    return scheduler


def _load(workspace: Workspace, batch: Batch, model: Model, chain_state: ChainState) -> Scheduler:
    chains = batch.chains.copy()
    sweeps = chain_state.chains["sweeps"]
    for name in CARRIED:
        chains[name] = chain_state.chains[name]
    chains["sweep"] = np.where(sweeps, SETTLING_DRAWS + sweeps, 0)
    chains["next_draw"] = -1
    splittable = batch.stacked("splittable")[chains["series"]] & model.splits_and_merges()
    chains["attempts"] = plan.attempts(chains["segments"]) * splittable
    chains["split_share"] = plan.split_shares(chains["attempts"])
    chains["named"] = batch.stacked("named")[chains["series"]]
    chains["kept"] = chains["k"] * (len(chain_state.rows) > 0)
    workspace.set(**model.settings(), prior_stride=batch.members[0].encoded.prior_stride)
    rows = batch.padded("features")
    of_members = load_effects(batch, chains, chain_state.effects, rows) if len(chain_state.effects) else {}
    scheduler = Scheduler(workspace, batch, chains, model.sweep())
    count = scheduler.extent["states"][1]
    occupied = ranges(chains["states"], chains["k_plus"])
    margins = np.zeros(count, MARGIN)
    parameters = np.zeros((count, workspace.family.parameter_count))
    margins["log_weight"][occupied] = chain_state.states[:, 0]
    parameters[occupied] = chain_state.states[:, 1 : 1 + parameters.shape[1]]
    arrays = {
        "values": rows,
        "priors": batch.stacked("prior"),
        "shared": np.ascontiguousarray(chain_state.shared[:, : workspace.family.columns]),
        "paths": chain_state.paths,
        "parameters": parameters,
        "margins": margins,
    }
    if model.sliced:
        arrays["slices"] = np.full(len(chain_state.paths), OPEN_SLICE, np.float32)
    if len(chain_state.rows):
        arrays["kept"] = np.zeros(KEPT_BLOCKS * scheduler.extent["cells"][1])
        arrays["kept"][kept_places(chains)] = chain_state.rows
    for name, values in (arrays | of_members | model.tables()).items():
        workspace.write(name, values)
    scheduler.run(Op.TALLY, Op.COMPACT)
    scheduler.look()
    return scheduler
