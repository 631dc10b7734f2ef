"""Tables of the matched states."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers import dwell
from gpuhmm.backends.layout import START_GROUPS
from gpuhmm.data import times
from gpuhmm.data.dataset import starts_of
from gpuhmm.families import Product
from gpuhmm.posterior.inferring import in_groups
from gpuhmm.posterior.naming import as_states
from gpuhmm.posterior.relabel import Matched
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.results.diagnostics import LEAST_DRAWS, MANY_CHAINS
from gpuhmm.variables import Arrays

ENDINGS = ("", "_lower", "_upper")
BY_COLUMN = dict.fromkeys(("level", "spread", "mean", "sd"), ("column",))


def regimes(stored: StoredFit, series: Names, k_plus: int | None, interval: float) -> pd.DataFrame:
    """A series has blanks for the parameters of other series' families."""
    keys, rows, headings = [], [], _Headings(stored)
    for index, matched in all_matched(stored, series, k_plus, with_visits=True):
        parameters = _parameters(stored, index, matched)
        lengths = _dwell(stored, index, matched, k_plus)
        step, unit = times.usual_step(stored.data(index))
        visits = [lengths[0]] if lengths else []
        visits += [step * own for own in visits if unit or step != 1]
        names = [
            "occupancy",
            *["dwell", "dwell_time"][: len(visits)],
            *(heading for name in parameters for heading in headings.of(name, index)),
        ]
        flat = (values.reshape(*values.shape[:2], -1) for values in parameters.values())
        figures = quantiles(np.dstack([matched.occupancy(stored.visits(index).observed), *visits, *flat]), interval)
        if lengths:
            figures[2, lengths[1] > (1 - interval) / 2, 1 : 1 + len(visits)] = np.inf
        blank = np.isnan(figures[0]).all(axis=0).tolist()
        shown = [place for place, name in enumerate(names) if name and not blank[place]]
        columns = [names[place] + ending for place in shown for ending in ENDINGS]
        rows += [
            dict(zip(columns, row, strict=True))
            for row in figures[..., shown].transpose(1, 2, 0).reshape(matched.count, -1).tolist()
        ]
        keys += [
            (
                stored.names[index],
                matched.count,
                matched.k_plus,
                len(matched.draws),
                matched.clean_share,
                name,
                rare,
                unit,
            )
            for name, rare in zip(matched.names, matched.rare, strict=True)
        ]
    table = pd.DataFrame(
        keys, columns=["series", "regimes", "k_plus", "draws", "clean_share", "state", "rare", "time_unit"]
    )
    table = table.assign(state=as_states([key[5] for key in keys])).drop(
        columns=["time_unit"] * (not table["time_unit"].any())
    )
    return table.join(pd.DataFrame(rows))


def _parameters(stored: StoredFit, index: int, matched: Matched) -> Arrays:
    """The level and the spread, and then the family's.

    Under `auto`, those two are the mean and sd of a family that has none.
    """
    found = matched.parameters(stored.moments(index, matched.visited) | matched.visited.emission)
    for name, other in (("mean", "level"), ("sd", "spread")) if stored.choices[index] else ():
        found[name] = np.where(np.isnan(found[name]), found[other], found[name]) if name in found else found[other]
    return found


def relabelled(stored: StoredFit, series: str | None, k_plus: int | None) -> Any:
    [(index, matched)] = all_matched(stored, stored.names[stored.one(series)], k_plus)
    return _relabelled(stored, index, matched, k_plus)


def by_chain(stored: StoredFit) -> Any:
    """Every series' regimes as [chain, draw, series, state, ...], with the states by place. A chain has its first draws
    with the likeliest number of regimes, and blanks fill out the series that have fewer.

    Many chains store only a few draws each, so those that share a start are joined, as they are for nested R-hat.
    """
    import xarray

    found = []
    chains = len(stored.draws("k"))
    for index, matched in all_matched(stored, None, None, with_visits=True):
        owners = matched.draws * chains // len(matched.visited.k)
        owners = owners % START_GROUPS if chains >= MANY_CHAINS else owners
        counts = np.bincount(owners)
        used = counts >= min(LEAST_DRAWS, counts.max())  # one with fewer would cut all the others short
        places = np.argsort(owners, kind="stable")[starts_of(counts)[used, None] + np.arange(counts[used].min())]
        places = xarray.DataArray(places, {"chain": np.flatnonzero(used), "place": np.arange(places.shape[1])})
        own = _relabelled(stored, index, matched)
        own = (
            own.drop_vars("rare")
            .isel(draw=places)
            .rename(place="draw")
            .assign_coords({name: np.arange(matched.count) for name in ("state", "to_state") if name in own.dims})
        )
        found.append(own.expand_dims(series=[stored.names[index]], axis=2))
    return xarray.concat(found, "series", join="outer", combine_attrs="drop")


def _relabelled(stored: StoredFit, index: int, matched: Matched, k_plus: int | None = None) -> Any:
    import xarray

    parameters = {
        name: values for name, values in _parameters(stored, index, matched).items() if not np.isnan(values).all()
    }
    dimensions = {name: (BY_COLUMN | stored.dimensions)[name] for name in parameters}
    variables: dict[str, Any] = {
        name: (("draw", "state", *dimensions[name]), values) for name, values in parameters.items()
    }
    variables["occupancy"] = ("draw", "state"), matched.occupancy(stored.visits(index).observed)
    if lengths := _dwell(stored, index, matched, k_plus):
        variables["dwell"] = ("draw", "state"), lengths[0]
        variables["transition"] = ("draw", "state", "to_state"), matched.transitions()
    if stored.transitions.covariates.columns:
        variables["transition_slope"] = (
            ("draw", "state", "to_state", "covariate"),
            between(matched, matched.visited.states["transition_slope"]),
        )
        dimensions["transition_slope"] = ("covariate",)
    labels: dict[str, Any] = {name: stored.labels(name) for own in dimensions.values() for name in own}
    labels |= {"state": as_states(matched.names), "rare": ("state", matched.rare)}
    return xarray.Dataset(variables, labels, {"clean_share": matched.clean_share})


def all_matched(
    stored: StoredFit, series: Names, k_plus: int | None, with_visits: bool = False
) -> Iterator[tuple[int, Matched]]:
    """The series that have draws with this K+, of which there must be some."""
    found = 0
    indices = stored.indices(series)
    for group in in_groups(stored.own_cases(indices)):
        stored.prepare_visits(case.place for case in group if with_visits)
        for case in group:
            if matched := stored.matched(case.place, k_plus):
                found += 1
                yield case.place, matched
    stored.check_found(found, len(indices), k_plus)


def between(matched: Matched, values: np.ndarray) -> np.ndarray:
    """[state, next state, ...] as [draw, regime, next regime, ...], where each regime is one state."""
    states = matched.states()
    return values[states[..., None], states[:, None] % matched.count]


def _dwell(stored: StoredFit, index: int, matched: Matched, k_plus: int | None) -> tuple[np.ndarray, np.ndarray] | None:
    """As `dwell.of_regimes` gives it. The sampler's own states have the model's, and a mixture has none."""
    if (transitions := matched.transitions()) is None:
        return None
    if k_plus:
        return dwell.of_states(transitions), np.zeros(matched.count)
    return dwell.of_regimes(stored, index, matched, transitions)


def quantiles(draws: np.ndarray, interval: float) -> np.ndarray:
    """The median and the interval's ends along the first axis, at the ranks that give few draws the right coverage."""
    tail = (1 - fields.number("interval", interval, 0.01, 0.9999)) / 2
    ranks = np.clip(np.array([0.5, tail, 1 - tail]) * (len(draws) + 1) - 1, 0, len(draws) - 1)
    ranked, below = np.sort(draws, axis=0), ranks.astype(int)
    low, high = ranked[below], ranked[np.ceil(ranks).astype(int)]
    with np.errstate(invalid="ignore"):  # the only state's dwell is infinite
        return np.where(low == high, low, low + (ranks - below).reshape(-1, *[1] * (draws.ndim - 1)) * (high - low))


class _Headings:
    """For each entry of a parameter. One that says nothing beside the others has none."""

    def __init__(self, stored: StoredFit) -> None:
        self._stored, self._known = stored, dict[str, list[str]]()
        self._possible: Any = (stored.values("resolved_priors").get("possible", np.zeros((1, 1))) > 0).any(axis=0)

    def of(self, name: str, index: int) -> list[str]:
        if name == "code_probability":
            codes = self._stored.priors(index)["code_value"]
            return [f"probability[{code[0]:.0f}]" * bool(len(code) == 1 and np.isfinite(code[0])) for code in codes]
        if name not in self._known:
            self._known[name] = list(self._entries(name))
        return self._known[name]

    def _entries(self, name: str) -> Iterator[str]:
        dimensions, by_name = (
            (BY_COLUMN | self._stored.dimensions)[name],
            isinstance(self._stored.model.emission, Product),
        )
        labels = [self._stored.labels(dimension) for dimension in dimensions]
        named = [
            len(own) > 1 or "column" not in dimension or by_name
            for dimension, own in zip(dimensions, labels, strict=True)
        ]
        for places in np.ndindex(*map(len, labels)):
            parts = [own[place] for own, place, wanted in zip(labels, places, named, strict=True) if wanted]
            shown = places[0] > places[1] if name == "covariance" else name != "probability" or self._possible[places]
            yield (f"{name}[{', '.join(parts)}]" if parts else name) * bool(shown)
