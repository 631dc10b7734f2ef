"""Tables of the matched states."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.relabel import Matched
from gpuhmm.answers.source import Names, Source
from gpuhmm.errors import InputError
from gpuhmm.families import Product

ENDINGS = ("", "_lower", "_upper")


def regimes(source: Source, series: Names, k_plus: int | None, interval: float) -> pd.DataFrame:
    headings, shown = zip(*_headings(source), strict=True)
    headings = (
        "occupancy",
        *["dwell"] * source.model.ordered,
        *(name for name, wanted in zip(headings, shown, strict=True) if wanted),
    )
    keys, figures = [], []
    for name, matched in all_matched(source, series, k_plus):
        emission = np.concatenate(
            [values.reshape(*values.shape[:2], -1) for values in matched.emission.values()], axis=2
        )
        dwells = [dwell(matched)] if source.model.ordered else []
        draws = np.dstack([matched.occupancy, *dwells, emission[..., list(shown)]])
        keys += [
            (name, matched.k_plus, len(matched.draws), matched.clean_share, state, rare)
            for state, rare in enumerate(matched.rare)
        ]
        figures.append(quantiles(draws, interval).transpose(1, 2, 0).reshape(matched.k_plus, -1))
    columns = [heading + ending for heading, ending in product(headings, ENDINGS)]
    table = pd.DataFrame(np.vstack(figures), columns=columns)
    # Not every column has every parameter.
    table = table.drop(columns=[name + ending for name in headings if table[name].isna().all() for ending in ENDINGS])
    return pd.DataFrame(keys, columns=["series", "k_plus", "draws", "clean_share", "state", "rare"]).join(table)


def transitions(source: Source, series: Names, k_plus: int | None, interval: float) -> pd.DataFrame:
    keys, figures = [], []
    for name, matched in all_matched(source, series, k_plus):
        if matched.transitions is None:
            raise InputError("a mixture has no transitions; its weights are the regimes' occupancy")
        keys += [(name, matched.k_plus, *pair) for pair in product(range(matched.k_plus), repeat=2)]
        cells = matched.transitions.reshape(len(matched.draws), -1)
        figures.append(np.column_stack([cells.mean(axis=0), *quantiles(cells, interval)[1:]]))
    table = pd.DataFrame(keys, columns=["series", "k_plus", "from_state", "to_state"])
    return table.join(pd.DataFrame(np.vstack(figures), columns=[f"prob{ending}" for ending in ENDINGS]))


def relabelled(source: Source, series: str | None, k_plus: int | None) -> Any:
    import xarray

    [(_, matched)] = all_matched(source, source.names[source.one(series)], k_plus)
    variables = {
        name: (("draw", "state", *source.dimensions[name]), values) for name, values in matched.emission.items()
    }
    variables["occupancy"] = ("draw", "state"), matched.occupancy
    if matched.transitions is not None:
        variables["dwell"] = ("draw", "state"), dwell(matched)
        variables["transition"] = ("draw", "state", "to_state"), matched.transitions
    labels: dict[str, Any] = {
        name: source.labels(name) for dimensions in source.dimensions.values() for name in dimensions
    }
    labels |= {"state": range(matched.k_plus), "rare": ("state", matched.rare)}
    return xarray.Dataset(variables, labels, {"clean_share": matched.clean_share})


def all_matched(source: Source, series: Names, k_plus: int | None) -> Iterator[tuple[str, Matched]]:
    """The series that have draws with this K+, of which there must be some."""
    found, indices = 0, source.indices(series)
    for index in indices:
        if matched := source.matched(index, k_plus):
            found += 1
            yield source.names[index], matched
    source.check_found(found, len(indices), k_plus)


def dwell(matched: Matched) -> np.ndarray:
    """The mean length of a visit, in steps."""
    assert matched.transitions is not None
    with np.errstate(divide="ignore"):  # summed from the moves out, which float32 holds better than 1 − p
        return 1 / (matched.transitions * (1 - np.eye(matched.k_plus))).sum(axis=2)


def quantiles(draws: np.ndarray, interval: float) -> np.ndarray:
    """The median and the interval's ends along the first axis, at the ranks that give few draws the right coverage."""
    tail = (1 - fields.number("interval", interval, 0.01, 0.9999)) / 2
    ranks = np.clip(np.array([0.5, tail, 1 - tail]) * (len(draws) + 1) - 1, 0, len(draws) - 1)
    ranked, below = np.sort(draws, axis=0), ranks.astype(int)
    low, high = ranked[below], ranked[np.ceil(ranks).astype(int)]
    with np.errstate(invalid="ignore"):  # the only state's dwell is infinite
        return np.where(low == high, low, low + (ranks - below).reshape(-1, *[1] * (draws.ndim - 1)) * (high - low))


def _headings(source: Source) -> Iterator[tuple[str, bool]]:
    """For each entry of the family's parameters: its name, and whether it says anything that the others don't."""
    possible: Any = (source.values("resolved_priors").get("possible", np.zeros((1, 1))) > 0).any(axis=0)
    for name, dimensions in source.dimensions.items():
        labels = [source.labels(dimension) for dimension in dimensions]
        for entry in product(*map(enumerate, labels)):
            parts = [
                label
                for (_, label), dimension, choices in zip(entry, dimensions, labels, strict=True)
                if len(choices) > 1 or "column" not in dimension or isinstance(source.model.emission, Product)
            ]
            places = tuple(place for place, _ in entry)
            shown = places[0] > places[1] if name == "covariance" else name != "probability" or possible[places]
            yield f"{name}[{', '.join(parts)}]" if parts else name, bool(shown)
