"""The stored draws of series that an update leaves as they were, in the arrays of the update's result."""

import numpy as np

from gpuhmm.answers.source import Source
from gpuhmm.engine.sampling.assemble import assemble
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.engine.sampling.settings import Settings
from gpuhmm.families.emission import Variable
from gpuhmm.results.file import Group, Tree, growing_axis
from gpuhmm.results.merge import MAKERS
from gpuhmm.results.selection import read_series

OF_THE_DRAWS = ("posterior", "convergence", "resolved_priors", "parameters")
FILLING = {"symbol": 0.0, "covariate": np.nan}  # for the labels that only other series have


def has_same_shape(source: Source, settings: Settings) -> bool:
    """Whether a run under these settings stores as many draws as the fit did."""
    stage = settings.stages()[0]
    counts = (len(source.tree.groups[name]["draw"].values) for name in ("posterior", "parameters"))
    return tuple(counts) == (len(stage.draws), len(stage.parameter_draws))


def kept_draws(source: Source, job: Piece, indices: dict[int, int], places: np.ndarray) -> Tree:
    """Of the series at these places in the job. `indices` has their places in the fit."""
    stored = read_series(source.tree, np.array([indices[place] for place in places.tolist()]))
    empty = assemble(Run.abandoned(job.part(places, job.chains), job.settings.stages()))
    groups = dict(empty.groups) | {name: _conformed(stored.groups[name], empty.groups[name]) for name in OF_THE_DRAWS}
    groups["constant_data"]["failure"] = stored.groups["constant_data"]["failure"]
    return Tree(job.attributes | {name: stored.attributes[name] for name in MAKERS}, groups)


def _conformed(stored: Group, wanted: Group) -> Group:
    """The stored values in the wanted variables, since the other series may have brought new families or symbols."""
    found = dict(wanted)
    for name, variable in wanted.items():
        if growing_axis(variable) is None or name == "series":
            continue
        if name in stored:
            found[name] = _relabelled(stored[name], stored, wanted)
        else:
            count = len(stored["occupancy" if variable.dimensions[0] == "state" else "series"].values)
            found[name] = variable._replace(values=np.full((count, *variable.values.shape[1:]), np.nan))
    return found


def _relabelled(variable: Variable, stored: Group, wanted: Group) -> Variable:
    values = variable.values
    for axis, dimension in enumerate(variable.dimensions):
        if dimension in FILLING:
            places = {label: place for place, label in enumerate(stored[dimension].values)}
            padded = np.insert(values, len(places), FILLING[dimension], axis)
            values = padded.take([places.get(label, -1) for label in wanted[dimension].values], axis)
    return variable._replace(values=values)
