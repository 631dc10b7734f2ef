"""The regimes' numbers and names, where the user has given some or an earlier fit passes them on."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from gpuhmm.data.options import storable
from gpuhmm.errors import InputError
from gpuhmm.posterior.relabel import Matched
from gpuhmm.variables import Arrays

UNVISITED = -1  # the name of any state that the fitted data didn't visit
TOSS_UP = 0.25  # a difference between two shares of the draws
FARTHEST = 9.0  # a squared distance, in spreads, beyond which a regime is another one


def by_number(matched: Matched, names: Sequence[str]) -> Matched:
    """The states that the model numbers or the data names come first. `names` has the text for each number, if any."""
    numbers = np.full(matched.count, -1)
    in_first_draw = (matched.owners >= 0) & (matched.owners < matched.count)
    np.maximum.at(numbers, matched.owners[in_first_draw], matched.visited.states["number"][in_first_draw].astype(int))
    order = np.argsort(np.where(numbers < 0, np.inf, numbers), kind="stable")
    found: list[Any] = list(range(matched.count))
    if names:
        found = [names[number] for number in np.sort(numbers[numbers >= 0])]
        found += [f"unnamed {place + 1}" for place in range(matched.count - len(found))]
    return replace(matched, rare=matched.rare & (numbers < 0)).renamed(order, found)


def by_usual_number(matched: Matched) -> Matched:
    """Each regime takes the number that it most often has. Where that is near to a toss-up, they keep their order."""
    shares = matched.average(matched.visited.states["number"][:, None] == np.arange(matched.count)).mean(axis=0)
    order = scipy.optimize.linear_sum_assignment(shares.T + TOSS_UP * np.eye(matched.count), maximize=True)[1]
    return replace(matched, rare=np.zeros(matched.count, bool)).renamed(order, list(range(matched.count)))


def anchors_of(names: Sequence[Any], profiles: Arrays) -> str:
    """Text that ties each of these numbers or names to what its regime is like."""
    return json.dumps({"names": list(names)} | {key: values.tolist() for key, values in profiles.items()})


def checked(names: list[Any]) -> list[Any]:
    for name in (name for name in names if not isinstance(name, int | str) or name in ("", "new")):
        raise InputError(f"a regime's name must be text, and not {name!r}")
    if len(set(map(text_of, names))) < len(names):
        raise InputError(f"two regimes would have the same name, among {', '.join(map(str, names))}")
    return [storable(name) if isinstance(name, str) else name for name in names]


def by_anchors(matched: Matched, text: str, profiles: Arrays, numbered: bool) -> Matched:
    """Each regime takes the name and the place of the anchor that is like it. Any other comes after those."""
    anchors = json.loads(text)
    names = anchors.pop("names")
    if numbered or not profiles:
        return replace(matched, names=names) if len(names) == matched.count else matched
    anchored = {key: np.array(values) for key, values in anchors.items()}
    costs = _distances(profiles, anchored, (matched.count, len(names)))
    texts = np.array([name if isinstance(name, str) else None for name in names])
    costs[np.array(matched.names, object)[:, None] == texts] = -FARTHEST
    regimes, places = scipy.optimize.linear_sum_assignment(np.minimum(costs, FARTHEST))
    found = np.full(matched.count, len(names))
    found[regimes] = np.where(costs[regimes, places] < FARTHEST, places, len(names))
    order = np.argsort(found, kind="stable")
    first = next_number(names)
    kept = [names[place] for place in found[order] if place < len(names)]
    unmatched = (matched.names[regime] for regime in order[len(kept) :])
    others = [name if is_given(name) else first + place for place, name in enumerate(unmatched)]
    return matched.renamed(order, kept + others)


def next_number(names: Sequence[Any]) -> int:
    return max([len(names), *(name + 1 for name in names if isinstance(name, int))])


def is_given(name: Any) -> bool:
    """Whether it is a name that somebody gave, and not a number or a stand-in."""
    return isinstance(name, str) and not name.startswith("unnamed ")


def _distances(new: Arrays, old: Arrays, shape: tuple[int, int]) -> np.ndarray:
    terms = []
    shared = new.keys() & old.keys()
    with np.errstate(all="ignore"):
        if "level" in shared:
            spreads = new["spread"][:, None], old["spread"]
            terms += [(new["level"][:, None] - old["level"]) / np.hypot(*spreads), np.log(spreads[0] / spreads[1])]
        if "probability" in shared and old["probability"].shape[1:] == new["probability"].shape[1:]:
            terms.append(2 * (np.sqrt(new["probability"][:, None]) - np.sqrt(old["probability"])))
    return sum((2 * np.nansum(term**2, axis=2) for term in terms), np.zeros(shape))


def state_column(codes: np.ndarray, names: Sequence[Any]) -> Any:
    """From each row's place among the names, or −1 for a blank. It holds numbers, unless some name is text."""
    if all(isinstance(name, int) for name in names):
        return pd.arrays.IntegerArray(np.array([*names, 0], np.int16)[codes], codes < 0)
    places, texts = pd.factorize(np.array(list(map(text_of, names)), object))
    return pd.Categorical.from_codes(np.append(places, -1)[codes], texts)


def as_states(names: Sequence[Any]) -> list[Any]:
    """The names for a small table's column: numbers if all are numbers, and otherwise text."""
    return list(names if all(isinstance(name, int) for name in names) else map(text_of, names))


def text_of(name: Any) -> str:
    return "new" if name == UNVISITED else str(name)
