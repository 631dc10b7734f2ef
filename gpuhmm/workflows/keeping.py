"""The earlier draws of series that an update leaves as they were, in the arrays of the update's result."""

import numpy as np

from gpuhmm.engine.sampling.assemble import assemble
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.results.file import Group, Tree, growing_axis
from gpuhmm.results.merge import MAKERS
from gpuhmm.results.selection import read_series
from gpuhmm.settings import Settings
from gpuhmm.variables import Variable

OF_THE_DRAWS = ("posterior", "convergence", "resolved_priors", "parameters")
FILLING = {"symbol": 0.0, "covariate": np.nan}  # for the labels that only other series have


def has_same_shape(stored: StoredFit, settings: Settings) -> bool:
    """Whether a run under these settings stores as many draws as the fit did."""
    stage = settings.stages()[0]
    counts = (len(stored.tree.groups[name]["draw"].values) for name in ("posterior", "parameters"))
    return tuple(counts) == (len(stage.draws), len(stage.parameter_draws))


def kept_draws(stored: StoredFit, indices: dict[int, int], job: Piece, places: np.ndarray) -> Tree:
    """The earlier results of the series at these places in the job. `indices` has their places in the fit."""
    earlier = read_series(stored.tree, np.array([indices[place] for place in places.tolist()]))
    empty = assemble(Run.abandoned(job.part(places, job.chains), job.settings.stages()))
    groups = dict(empty.groups) | {name: _conformed(earlier.groups[name], empty.groups[name]) for name in OF_THE_DRAWS}
    groups["constant_data"]["failure"] = earlier.groups["constant_data"]["failure"]
    return Tree(job.attributes | {name: earlier.attributes[name] for name in MAKERS}, groups)


def _conformed(earlier: Group, wanted: Group) -> Group:
    """The earlier values in the wanted variables, since the other series may have brought new families or symbols."""
    found = dict(wanted)
    for name, variable in wanted.items():
        if growing_axis(variable) is None or name == "series":
            continue
        if name in earlier:
            found[name] = _relabelled(earlier[name], earlier, wanted).padded((0, *variable.values.shape[1:]))
        else:
            count = len(earlier["occupancy"].values if variable.dimensions[0] == "state" else variable.values)
            found[name] = variable._replace(values=np.full((count, *variable.values.shape[1:]), np.nan))
    return found


def _relabelled(variable: Variable, earlier: Group, wanted: Group) -> Variable:
    values = variable.values
    for axis, dimension in enumerate(variable.dimensions):
        if dimension in FILLING:
            places = {label: place for place, label in enumerate(earlier[dimension].values)}
            padded = np.insert(values, len(places), FILLING[dimension], axis)
            values = padded.take([places.get(label, -1) for label in wanted[dimension].values], axis)
    return variable._replace(values=values)
