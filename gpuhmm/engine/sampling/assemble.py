"""Turn a run's draws into the groups of a results file, in the data's units."""

import json
from typing import Any

import numpy as np

from gpuhmm.data.covariates import heading
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.effects import DIMENSIONS, SD, sizes_of
from gpuhmm.engine.sampling.breakdown import breakdowns
from gpuhmm.engine.sampling.decisions import stacked_priors
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.families.terms import HARMONICS
from gpuhmm.models.encoder import OF_STATE
from gpuhmm.regimes import regime_variables
from gpuhmm.results.convergence import OF_REGIMES, OF_STATES, share_near_k_max
from gpuhmm.results.file import Group, Tree, blank
from gpuhmm.selection.choice import Choice
from gpuhmm.variables import Variable

DECODED = 1 << 16  # states at a time, as each needs a copy of its priors


def assemble(run: Run) -> Tree:
    piece = run.piece
    places = run.places
    broken = breakdowns(piece, run.draws, run.members) | run.draws.failures
    failures = run.unfit | {int(places[member]): reason for member, reason in broken.items()}
    sound = ~np.isin(np.arange(len(places)), list(broken))
    priors = stacked_priors(piece.decisions, piece.examples.values())
    run.find_regimes(np.setdiff1d(np.flatnonzero(sound), list(run.draws.regimes)).astype(int))
    posterior = _posterior(run, sound)
    groups = {
        "posterior": posterior,
        "observed_data": _observations(piece.dataset),
        "constant_data": _layout(piece.dataset, failures) | _choices(piece),
        "convergence": _convergence(run, sound, posterior["k"].values),
        "resolved_priors": {name: own for name, own in priors.items() if not name.startswith(OF_STATE)},
        "parameters": _parameters(run, sound, priors),
    }
    _add_coordinates(piece, groups)
    return Tree(piece.attributes | {"backend": "+".join(sorted(run.backends))}, groups)


def _choices(piece: Piece) -> Group:
    """What `auto` chose, in words and as data."""
    if not piece.choices[0]:
        return {}
    return {
        "family": _labels("series", list(map(str, piece.choices))),
        "choice": _labels("series", list(map(Choice.to_json, piece.choices))),
        "tried": _labels("series", [json.dumps(own.tried) for own in piece.decisions]),
    }


def _add_coordinates(piece: Piece, groups: dict[str, Group]) -> None:
    dataset = piece.dataset
    labels = {"series": dataset.names, "column": dataset.columns, "other_column": dataset.columns}
    labels |= {"symbol": dataset.symbols or [], "harmonic": list(HARMONICS)}
    labels["covariate"] = list(map(heading, dataset.covariate_labels))
    coordinates = {name: _labels(name, values) for name, values in labels.items()}
    coordinates["chain"] = Variable(("chain",), np.array(piece.chains))
    for group in groups.values():
        used = {dimension for variable in group.values() for dimension in variable.dimensions}
        group |= {name: coordinate for name, coordinate in coordinates.items() if name in used}


def _labels(dimension: str, labels: Any) -> Variable:
    return Variable((dimension,), np.array(labels, object))


def _by_series(values: np.ndarray, run: Run, sound: np.ndarray) -> np.ndarray:
    """Turn a last axis of members into one of series, with blanks for the series that have no sound draws."""
    if sound.sum() == len(run.piece.series):
        return np.ascontiguousarray(values)
    spread = np.full((*values.shape[:-1], len(run.piece.series)), blank(values), values.dtype)
    spread[..., run.places[sound]] = values[..., sound]
    return spread


def _posterior(run: Run, sound: np.ndarray) -> Group:
    group = {"draw": Variable(("draw",), np.arange(len(run.draws.trace)))}
    for name in ("k_plus", "k", *run.piece.model.concentrations, "log_likelihood"):
        values = run.draws.trace[name].transpose(2, 0, 1)
        if name == "log_likelihood":
            values = np.add(values, [member.encoded.log_offset for member in run.members], order="C")
        group[name] = Variable(("chain", "draw", "series"), _by_series(values, run, sound))
    return group


def _convergence(run: Run, sound: np.ndarray, k: np.ndarray) -> Group:
    draws = run.draws
    figures = {name: draws.assessment[name] for name in OF_STATES + OF_REGIMES * bool(run.piece.model.merging())}
    figures["near_k_max"] = share_near_k_max(k, run.piece.model)[run.places]
    figures["sweeps"] = np.array([0, *(stage.draws[-1] for stage in draws.stages)])[draws.completed]
    figures["thinning"] = np.array([0, *(stage.draws.step for stage in draws.stages)])[draws.completed]
    return {name: Variable(("series",), _by_series(values, run, sound)) for name, values in figures.items()}


def _observations(dataset: Dataset) -> Group:
    group = {"value": Variable(("step", "column"), dataset.values), "time": Variable(("step",), dataset.times)}
    if dataset.numeric:
        group["is_text"] = Variable(("column",), np.isin(dataset.columns, dataset.text_columns).astype(np.int8))
    if dataset.covariates:
        names, levels = zip(*dataset.covariates.labels, strict=True)
        group |= {"covariate_column": _labels("covariate", names), "covariate_level": _labels("covariate", levels)}
        group["covariate_value"] = Variable(("step", "covariate"), dataset.covariates.values)
    return group if dataset.symbols is None else group | {"symbol": _labels("symbol", dataset.symbols)}


def _layout(dataset: Dataset, failures: dict[int, str]) -> Group:
    return {
        "failure": _labels("series", [failures.get(index, "") for index in range(len(dataset.names))]),
        "sequence_count": Variable(("series",), dataset.sequence_counts),
        "sequence_name": _labels("sequence", dataset.sequence_names),
        "length": Variable(("sequence",), dataset.lengths),
    }


def _parameters(run: Run, sound: np.ndarray, priors: Group) -> Group:
    """Unpadded draws end to end, by series, then chain, then draw."""
    piece = run.piece
    stage = run.draws.stages[0]
    count = piece.family.parameter_count
    parameter_draws = run.draws.parameter_draws
    if not sound.all():
        parameter_draws = parameter_draws.select(sound[parameter_draws.draws["chain"] // len(piece.chains)])
    k = np.zeros((len(piece.series), len(piece.chains), len(stage.parameter_draws)), np.int16)
    k[run.places[sound]] = parameter_draws.draws["k"].reshape(sound.sum(), *k.shape[1:])
    group = {
        "draw": Variable(("draw",), np.array([stage.draws.index(sweep) for sweep in stage.parameter_draws], np.int64)),
        "k": Variable(("series", "chain", "draw"), k),
        "occupancy": Variable(("state",), parameter_draws.occupancy(count)),
        "initial" if piece.model.ordered else "weight": Variable(("state",), parameter_draws.start(count)),
    }
    if piece.model.ordered:
        group["transition"] = Variable(("cell",), parameter_draws.transitions(count))
    if piece.model.merging():
        found = [run.draws.regimes[member] for member in np.flatnonzero(sound).tolist() if member in run.draws.regimes]
        group |= regime_variables(found)
    group |= _effects(run, sound, k.shape[1:])
    return group | _emissions(piece, parameter_draws.parameters(count), k.sum(axis=(1, 2)), priors)


def _effects(run: Run, sound: np.ndarray, shape: tuple[int, ...]) -> Group:
    """Each sequence has its member's, over chains and draws of this shape. Series with none have NaN."""
    dataset = run.piece.dataset
    group: Group = {}
    sizes = {"sequence": len(dataset.lengths), "series": len(dataset.names)}
    every = sorted({effect for encoder in run.piece.encoders.values() for effect in encoder.effects})
    for name, size in sizes_of(every, len(dataset.columns)).items():
        for key, dimension in ((name, "sequence"), (name + SD, "series")):
            blanks = np.full((sizes[dimension], *shape, size), np.nan, np.float32)
            group[key] = Variable((dimension, "chain", "draw", DIMENSIONS[name]), blanks)
    numbers = np.flatnonzero(sound & bool(group) & all(shape))
    firsts = starts_of(dataset.sequence_counts)
    for number, own in zip(numbers.tolist(), run.draws.parameter_draws.by_member(numbers, shape[0]), strict=True):
        member = run.members[number]
        for name, values in run.effects_of(number, own).items():
            rows = values[:, member.encoded.members].swapaxes(0, 1) if values.ndim == 3 else values[None]
            first = firsts[member.index] if values.ndim == 3 else member.index
            group[name].values[first : first + len(rows)] = rows.reshape(len(rows), *shape, -1)
    return group


def _emissions(piece: Piece, parameters: np.ndarray, counts: np.ndarray, priors: Group) -> Group:
    """The states' parameters, where `counts` has each series' states. Other families' parameters are NaN."""
    group: Group = {}
    owners = np.repeat(np.arange(len(counts)), counts)
    for choice, example in piece.examples.items():
        states = np.flatnonzero((piece.choices == choice)[owners])
        for own in np.array_split(states, 1 + len(states) // DECODED):
            resolved = {name: priors[name].values.take(owners[own], axis=0) for name in example}
            decoded = piece.encoders[choice].decode(parameters.take(own, axis=0), resolved)
            for name, (dimensions, values) in decoded.items():
                empty = Variable(("state", *dimensions), np.zeros((0, *values.shape[1:])))
                group[name] = group.get(name, empty).padded((len(owners), *values.shape[1:]))
                group[name].values[own] = Variable(dimensions, values).padded((0, *group[name].values.shape[1:])).values
    return group
