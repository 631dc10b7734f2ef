"""Pass the regimes' numbers and names on to a later fit, by the fitted steps that they have in common.

A regime's level and spread would be a poor guide, since a price moves on and `auto` may choose another family.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.data.dataset import starts_of
from gpuhmm.posterior import naming
from gpuhmm.posterior.inferring import in_groups
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.results.file import Tree
from gpuhmm.variables import Variable

PATHS = 4  # that are compared, from each fit


class Ancestor(NamedTuple):
    """What a series was in the earlier fit."""

    place: int
    origins: np.ndarray | None  # [step]: its place there, or −1. None if the series has kept its draws


def with_inherited_names(earlier: StoredFit, ancestors: dict[str, Ancestor], tree: Tree) -> Tree:
    """Some series of the later fit, with anchors that give their regimes the earlier names."""
    stored = StoredFit(_with_anchors(tree, [""] * len(tree.groups["constant_data"]["series"].values)))
    own = {index: ancestors[name] for index, name in enumerate(stored.names) if name in ancestors}
    anchors = [earlier.anchors[own[index].place] if index in own else "" for index in range(len(stored.names))]
    sampled = {index: (place, origins) for index, (place, origins) in own.items() if origins is not None}
    for group in in_groups(stored.own_cases(sampled)):
        indices = [case.place for case in group]
        stored.prepare_visits(index for index in indices if stored.emission(index).has_context)
        before = dict(_regime_paths(earlier, [sampled[index][0] for index in indices]))
        for index, paths in _regime_paths(stored, indices):
            place, origins = sampled[index]
            if place in before:
                old = earlier.matched(place)
                new = stored.matched(index)
                assert old and new
                common = origins >= 0
                shared = _shared_steps(before[place][:, origins[common]], paths[:, common], old.count, new.count)
                heirs = dict(enumerate(range(old.count))) if stored.transitions.labels.numbered else _heirs(shared)
                matched = new.renamed(*_inherited(old.names, new.names, heirs))
                anchors[index] = naming.anchors_of(matched.names, stored.profiles(index, matched))
    return _with_anchors(tree, anchors)


def _with_anchors(tree: Tree, anchors: list[str]) -> Tree:
    layout = tree.groups["constant_data"] | {"anchors": Variable(("series",), np.array(anchors, object))}
    return Tree(tree.attributes, dict(tree.groups) | {"constant_data": layout})


def _regime_paths(stored: StoredFit, indices: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
    """For each series, [path, step], under a few of the draws that have its likeliest number of regimes."""
    cases = []
    regimes = {}  # [draw, state]
    for case in stored.own_cases(indices):
        if matched := stored.matched(case.place):
            draws = np.unique(matched.draws[np.linspace(0, len(matched.draws) - 1, PATHS).astype(int)])
            states = starts_of(case.parameters.k)[draws, None] + np.arange(case.parameters.k.max())
            regimes[case.place] = matched.owners.take(states, mode="clip") % matched.count
            cases.append(case.under(draws))
    for case, drawn in stored.paths(cases, "auto", paths=1):
        paths = np.vstack([regimes[case.place][part.draws[:, None], part.paths] for part in drawn])
        yield case.place, stored.windows(case).to_steps(paths, axis=1)


def _shared_steps(old: np.ndarray, new: np.ndarray, old_count: int, new_count: int) -> np.ndarray:
    """[old regime, new regime]: the steps that they have in common, summed over pairs of paths."""
    pairs = old[: len(new)] * new_count + new[: len(old)]
    return np.bincount(pairs.ravel(), minlength=old_count * new_count).reshape(old_count, new_count)


def _heirs(shared: np.ndarray) -> dict[int, int]:
    """By old regime, the new one that has most of its steps. Of old ones that were joined, the largest has an heir."""
    largest = np.where(np.arange(shared.shape[1]) == shared.argmax(axis=1)[:, None], shared, 0)
    return {int(column.argmax()): new for new, column in enumerate(largest.T) if column.any()}


def _inherited(old: list[Any], new: list[Any], heirs: dict[int, int]) -> tuple[np.ndarray, list[Any]]:
    """The new regimes' order and names. One that the data has named for the first time takes that name."""
    names: dict[int, Any] = {}
    for ancestor, heir in sorted(heirs.items()):
        name = old[ancestor]
        outranked = naming.is_given(new[heir]) and not naming.is_given(name)
        names[heir] = new[heir] if outranked else name
        if naming.is_given(name) and name in new and new[heir] != name:
            del names[heir]  # the data gives that name to another
    first = naming.next_number(old)
    for place, regime in enumerate(regime for regime in range(len(new)) if regime not in set(names)):
        fresh = naming.is_given(new[regime]) and new[regime] not in names.values()
        names[regime] = new[regime] if fresh else first + place
    return np.array(list(names)), list(names.values())
