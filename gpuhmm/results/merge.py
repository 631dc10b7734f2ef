"""Join the results of a job's pieces."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from gpuhmm.data.dataset import ends_of
from gpuhmm.errors import InputError
from gpuhmm.migration.results import have_the_same_defaults
from gpuhmm.ragged import parts_of
from gpuhmm.results.convergence import ASSESSMENT, OF_REGIMES, REGIME_VARIABLES, Regimes, assess, assess_regimes
from gpuhmm.results.file import Group, Tree, blank, growing_axis
from gpuhmm.results.identity import differences
from gpuhmm.results.reading import open_tree, read_tree
from gpuhmm.storage import Location
from gpuhmm.variables import Variable

MAKERS = ("backend", "gpuhmm_version")  # attributes that list all that made a result's parts
OF_THE_FAMILIES = ("resolved_priors", "parameters")  # the groups whose variables depend on them


def order_shards(paths: Sequence[Location]) -> tuple[list[Location], dict[str, Any]]:
    """All of one job's shards in order, and the attributes of their whole."""
    found: dict[int, Location] = {}
    whole: dict[str, Any] = {}
    total = 1
    for path in paths:
        attributes = open_tree(path).attributes
        if "shard" not in attributes:
            raise InputError(f"{path} is not a shard; fit with --shard I/N makes those")
        index, count = map(int, attributes.pop("shard").split("/"))
        if not found:
            whole = attributes
            total = count
        problem = differences(whole, attributes)
        if problem or count != total:
            problem = problem or "they were cut into different numbers of shards"
            raise InputError(f"{paths[0]} and {path} are of different jobs: {problem}")
        if not have_the_same_defaults(attributes, whole):
            raise InputError(f"{paths[0]} and {path} were begun with different default priors; run the older again")
        if index in found:
            raise InputError(f"shard {index}/{count} is given twice, as {found[index]} and {path}")
        found[index] = path
    if missing := [str(index) for index in range(1, total + 1) if index not in found]:
        raise InputError(f"of {total} shards, these are missing: {', '.join(missing[:20])}")
    return [found[index] for index in sorted(found)], whole


def read_shards(paths: Sequence[Location]) -> Iterator[Tree]:
    """Each with the variables of them all, since `auto` may have chosen other families in other shards."""
    forms: dict[str, Group] = {name: {} for name in OF_THE_FAMILIES}
    for tree in map(open_tree, paths):
        for group, form in forms.items():
            for name, (dimensions, values) in tree.groups[group].items():
                if dimensions[0] in ("state", "series", "sequence") and name != "series":
                    shape = [
                        0 if own in (dimensions[0], "chain") else size
                        for own, size in zip(dimensions, values.shape, strict=True)
                    ]
                    empty = Variable(dimensions, np.zeros(shape, np.result_type(values.dtype, np.float32)))
                    if form.get(name, empty).dimensions != dimensions:
                        raise InputError("some of the shards were begun by an earlier release; run those again")
                    form[name] = form.get(name, empty).padded(empty.values.shape)
                elif growing_axis(Variable(dimensions, values)) is None:  # a coordinate
                    form[name] = Variable(dimensions, np.asarray(values))
    for tree in map(read_tree, paths):
        sizes = {"state": len(tree.groups["parameters"]["occupancy"].values)}
        sizes["series"] = len(tree.groups["constant_data"]["series"].values)
        sizes["sequence"] = len(tree.groups["constant_data"]["length"].values)
        sizes["chain"] = tree.groups["parameters"]["k"].values.shape[1]
        for group, form in forms.items():
            for name, variable in form.items():
                own = tree.groups[group].get(name, variable)
                whole = tuple(
                    sizes.get(*pair) or 0 for pair in zip(variable.dimensions, variable.values.shape, strict=True)
                )
                tree = tree.with_variables(group, {name: own.padded(whole)})
        yield tree


def in_series_order(parts: Iterable[Tree], attributes: dict[str, Any]) -> Iterator[Tree]:
    """Trees with all their chains and these attributes, from parts in order of series and then of chains."""
    makers = dict.fromkeys(MAKERS, "")
    for _, same in groupby(parts, key=lambda tree: tree.groups["constant_data"]["series"].values[0]):
        trees = list(same)
        makers = {name: union(so_far, *(tree.attributes[name] for tree in trees)) for name, so_far in makers.items()}
        yield Tree(attributes | makers, _join_chains(trees))
        del trees


def union(*lists: str) -> str:
    """Of lists such as cpu+cuda."""
    return "+".join(sorted({item for text in lists for item in text.split("+") if item}))


def join_series(trees: Sequence[Tree]) -> Tree:
    if len(trees) == 1:
        return trees[0]
    groups = {name: _join([tree.groups[name] for tree in trees], growing_axis) for name in trees[0].groups}
    makers = {name: union(*(tree.attributes[name] for tree in trees)) for name in MAKERS}
    return Tree(trees[-1].attributes | makers, groups)


def _join(groups: list[Group], axis_of: Callable[[Variable], int | None]) -> Group:
    """The variables that all have. Only some parts may have the regimes' names, which a job adds as it finishes."""
    joined = {name: first for name, first in groups[0].items() if all(name in group for group in groups)}
    for name, first in joined.items():
        if (axis := axis_of(first)) is not None:
            joined[name] = first._replace(values=np.concatenate([group[name].values for group in groups], axis))
    return joined


def _chain_axis(variable: Variable) -> int | None:
    return variable.dimensions.index("chain") if "chain" in variable.dimensions else None


def choices_in(tree: Tree) -> list[str]:
    """What `auto` chose for each series, as JSON; or nothing, if the family was named."""
    found = tree.groups["constant_data"].get("choice")
    return [] if found is None else list(found.values)


def _join_chains(trees: list[Tree]) -> dict[str, Group]:
    """A series that failed in any part has failed."""
    groups = dict(trees[0].groups)
    if len(trees) == 1:
        return groups
    if len({tuple(choices_in(tree)) for tree in trees}) > 1:
        raise InputError("`auto` chose different models for one series in different shards; run them all again alike")
    reasons = np.array([tree.groups["constant_data"]["failure"].values for tree in trees]).max(axis=0)
    failed = reasons != ""
    posterior = _join([tree.groups["posterior"] for tree in trees], _chain_axis)
    for _, values in posterior.values():
        if values.ndim == 3:
            values[..., failed] = blank(values)
    groups["posterior"] = posterior
    groups["constant_data"] = groups["constant_data"] | {"failure": Variable(("series",), reasons)}
    groups["parameters"] = _parameters([tree.groups["parameters"] for tree in trees], failed)
    groups["convergence"] = _convergence(trees, posterior, groups["parameters"], failed)
    return groups


def _convergence(trees: list[Tree], posterior: Group, parameters: Group, failed: np.ndarray) -> Group:
    k_plus, likelihood = (posterior[name].values.transpose(2, 0, 1) for name in ("k_plus", "log_likelihood"))
    group = trees[0].groups["convergence"]
    assessment = assess(k_plus, likelihood)
    k = parameters["k"].values.astype(np.int64)
    for series, span in enumerate(pairwise(ends_of(k.sum(axis=(1, 2))))) if "regime" in parameters else ():
        if k[series].any():
            regimes = Regimes(*(parameters[name].values[slice(*span)] for name in REGIME_VARIABLES))
            assessment[list(OF_REGIMES)][series] = assess_regimes(regimes, k[series])
    figures = {name: assessment[name] for name in ASSESSMENT.names or () if name in group}
    shares = (tree.groups["convergence"]["near_k_max"].values for tree in trees)
    draws = (tree.groups["posterior"]["k"].values[..., 0].size for tree in trees)
    near = sum(np.rint(share * count) for share, count in zip(shares, draws, strict=True))
    figures["near_k_max"] = near / k_plus[0].size
    figures |= {name: group[name].values for name in ("sweeps", "thinning")}
    return group | {name: Variable(("series",), np.where(failed, blank(own), own)) for name, own in figures.items()}


def _parameters(groups: list[Group], failed: np.ndarray) -> Group:
    joined = _join(groups, lambda variable: 0 if variable.dimensions[0] in ("state", "cell") else _chain_axis(variable))
    order = np.arange(len(groups) * len(failed)).reshape(len(groups), -1).T[~failed].ravel()
    sizes = [group["k"].values.astype(np.int64) for group in groups]
    for name, (dimensions, values) in joined.items():
        if power := {"state": 1, "cell": 2}.get(dimensions[0]):
            lengths = np.concatenate([(k**power).sum(axis=(1, 2)) for k in sizes])
            joined[name] = Variable(dimensions, parts_of(values, lengths, order))
    joined["k"].values[failed] = 0
    return joined
