"""Turn a run's draws into the groups of a results file, in the data's units."""

import itertools
import json
from typing import Any

import numpy as np

from gpuhmm import __version__
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.emissions import Categorical
from gpuhmm.emissions.family import Variable
from gpuhmm.engine.batch import Member
from gpuhmm.engine.breakdown import breakdowns
from gpuhmm.engine.run import Draws
from gpuhmm.engine.snapshots import Unpadded
from gpuhmm.models import Model
from gpuhmm.results.file import FORMAT_VERSION, Group, Tree


def assemble(
    dataset: Dataset,
    model: Model,
    members: list[Member],
    draws: Draws,
    failures: dict[int, str],
    config: dict[str, Any],
    backend: str,
) -> Tree:
    broken = breakdowns(model.emission, members, draws)
    failures = failures | {members[member].index: reason for member, reason in broken.items()}
    priors = _priors(len(dataset.names), members)
    groups = {
        "posterior": _posterior(len(dataset.names), model, members, draws, list(failures)),
        "observed_data": {
            "value": Variable(("step", "column"), dataset.values),
            "time": Variable(("step",), dataset.times),
        },
        "constant_data": _layout(dataset, failures),
        "convergence": _convergence(len(dataset.names), members, draws, list(failures)),
        "resolved_priors": priors,
        "parameters": _parameters(len(dataset.names), model, members, draws, priors, list(broken)),
    }
    if dataset.symbols is not None:
        groups["observed_data"]["code"] = _labels("code", dataset.symbols)
    coordinates = {"series": dataset.names, "column": dataset.columns, "other_column": dataset.columns}
    if isinstance(model.emission, Categorical):
        coordinates["symbol"] = model.emission.alphabet(dataset)
    for group in groups.values():
        used = {dimension for variable in group.values() for dimension in variable.dimensions}
        group |= {name: _labels(name, labels) for name, labels in coordinates.items() if name in used}
    attributes = {
        "format_version": FORMAT_VERSION,
        "gpuhmm_version": __version__,
        "backend": backend,
        "seed": config["run"]["seed"],
        "config": json.dumps(config, default=lambda number: number.item()),
        "time_step": dataset.time_step,
    }
    return Tree(attributes, groups)


def _labels(dimension: str, labels: Any) -> Variable:
    return Variable((dimension,), np.array(labels, object))


def _posterior(series_count: int, model: Model, members: list[Member], draws: Draws, failed: list[int]) -> Group:
    """A failed series has 0 states, and NaN for the rest."""
    draw_count, _, chains = draws.trace.shape
    places = np.array([member.index for member in members])
    group = {"chain": Variable(("chain",), np.arange(chains)), "draw": Variable(("draw",), np.arange(draw_count))}
    for name in ("k_plus", "k", *model.concentrations(), "log_likelihood"):
        values, blank = draws.trace[name].transpose(2, 0, 1), 0 if name in ("k_plus", "k") else np.nan
        if name == "log_likelihood":
            values = values + np.array([member.encoded.log_offset for member in members])
        if failed:
            fitted, values = values, np.full((chains, draw_count, series_count), blank, values.dtype)
            values[..., places] = fitted
            values[..., failed] = blank
        group[name] = Variable(("chain", "draw", "series"), np.ascontiguousarray(values))
    return group


def _convergence(series_count: int, members: list[Member], draws: Draws, failed: list[int]) -> Group:
    figures = {name: draws.assessment[name] for name in draws.assessment.dtype.names or ()}
    group = {}
    for name, fitted in (figures | {"sweeps": draws.sweeps, "thinning": draws.thinning}).items():
        values = np.zeros(series_count, fitted.dtype)
        values[[member.index for member in members]] = fitted
        values[failed] = np.nan if name in figures else 0
        group[name] = Variable(("series",), values)
    return group


def _layout(dataset: Dataset, failures: dict[int, str]) -> Group:
    return {
        "failure": _labels("series", [failures.get(index, "") for index in range(len(dataset.names))]),
        "sequence_count": Variable(("series",), dataset.sequence_counts),
        "sequence_name": _labels("sequence", dataset.sequence_names),
        "length": Variable(("sequence",), dataset.lengths),
    }


def _priors(series_count: int, members: list[Member]) -> Group:
    group = {}
    for name, (dimensions, first) in members[0].encoded.resolved.items():
        values = np.full((series_count, *np.shape(first)), np.nan)
        values[[member.index for member in members]] = [member.encoded.resolved[name].values for member in members]
        group[name] = Variable(("series", *dimensions), values)
    return group


def _parameters(
    series_count: int, model: Model, members: list[Member], draws: Draws, priors: Group, broken: list[int]
) -> Group:
    """Unpadded draws end to end, by series, then chain, then draw."""
    if not draws.snapshots:
        return {}
    joined = Unpadded(*map(np.concatenate, zip(*itertools.chain(*draws.snapshots.values()), strict=True)))
    order = np.argsort(joined.chains, kind="stable")
    chains = draws.trace.shape[2]
    order = order[~np.isin(joined.chains[order] // chains, broken)]
    if not len(order):
        return {}
    sizes = joined.sizes[order]
    states = ranges(starts_of(joined.sizes)[order], sizes)
    owners = np.array([member.index for member in members])[joined.chains[order] // chains]
    k = np.zeros((series_count, chains, len(draws.snapshots)), np.int16)
    k[np.unique(owners)] = sizes.reshape(-1, *k.shape[1:])
    group = {
        "draw": Variable(("draw",), np.array(list(draws.snapshots))),
        "k": Variable(("series", "chain", "draw"), k),
        "occupancy": Variable(("state",), joined.occupancy[states]),
        "initial" if model.ordered else "weight": Variable(("state",), joined.start[states]),
    }
    if model.ordered:
        group["transition"] = Variable(
            ("cell",), joined.transitions[ranges(starts_of(joined.sizes**2)[order], sizes**2)]
        )
    resolved = {name: prior.values[np.repeat(owners, sizes)] for name, prior in priors.items()}
    with np.errstate(all="ignore"):  # a vague prior can give an empty state an infinite variance
        decoded = model.emission.decode(joined.parameters[states], resolved)
    return group | {name: Variable(("state", *dimensions), values) for name, (dimensions, values) in decoded.items()}
