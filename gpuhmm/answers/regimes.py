"""Tables of the matched states."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers import dwell
from gpuhmm.backends.layout import START_GROUPS
from gpuhmm.data import times
from gpuhmm.data.dataset import starts_of
from gpuhmm.families import Product, windowed
from gpuhmm.families.emission import OF_PHASES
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
    keys = []
    rows = []
    headings = cache(partial(_headings, stored))
    for index, matched in all_matched(stored, series, k_plus, with_visits=True):
        parameters = _parameters(stored, index, matched)
        lengths = _dwell(stored, index, matched, k_plus)
        step, unit = times.usual_step(stored.data(index))
        visits = [lengths[0]] if lengths else []
        visits += [step * own for own in visits if unit or step != 1]
        names = ["occupancy", "dwell", "dwell_time"][: 1 + len(visits)]
        durations = dwell.of_durations(stored, index, matched)
        names += durations
        for name in parameters:
            names += _code_headings(stored, index) if name == "code_probability" else headings(name)
        flat = (values.reshape(*values.shape[:2], -1) for values in parameters.values())
        occupancy = matched.occupancy(stored.visits(index).observed)
        figures = quantiles(np.dstack([occupancy, *visits, *durations.values(), *flat]), interval)
        if lengths:
            figures[2, lengths[1] > (1 - interval) / 2, 1 : 1 + len(visits)] = np.inf
        blank = np.isnan(figures[0]).all(axis=0).tolist()
        shown = [place for place, name in enumerate(names) if name and not blank[place]]
        columns = [names[place] + ending for place in shown for ending in ENDINGS]
        by_regime = figures[..., shown].transpose(1, 2, 0).reshape(matched.count, -1).tolist()
        head = head_of(stored, index, matched) | {"draws": len(matched.draws), "clean_share": matched.clean_share}
        for name, rare, row in zip(matched.names, matched.rare, by_regime, strict=True):
            keys.append(head | {"state": name, "rare": rare, "time_unit": unit})
            rows.append(dict(zip(columns, row, strict=True)))
    table = key_table(keys).join(pd.DataFrame(rows))
    return table if table["time_unit"].any() else table.drop(columns="time_unit")


def head_of(stored: StoredFit, index: int, matched: Matched) -> dict[str, Any]:
    """The first columns of a series' rows."""
    return {"series": stored.names[index], "regimes": matched.count, "k_plus": matched.k_plus}


def key_table(keys: list[dict[str, Any]]) -> pd.DataFrame:
    """The columns that say what each row is about. A column of regimes is all numbers or all text."""
    table = pd.DataFrame(keys)
    return table.assign(**{name: as_states([key[name] for key in keys]) for name in table if name.endswith("state")})


def _parameters(stored: StoredFit, index: int, matched: Matched) -> Arrays:
    """The level and the spread, and then the family's parameters that are in the data's units.

    Under `auto`, those two are the mean and sd of a family that has none.
    """
    hidden = windowed.PREFIX, OF_PHASES
    own = {name: values for name, values in matched.visited.emission.items() if not name.startswith(hidden)}
    found = matched.parameters(stored.moments(index, matched.visited) | own)
    for name, other in (("mean", "level"), ("sd", "spread")) if stored.choices[index] else ():
        found[name] = np.where(np.isnan(found[name]), found[other], found[name]) if name in found else found[other]
    return found


def relabelled(stored: StoredFit, series: str | None, k_plus: int | None) -> Any:
    [(index, matched)] = all_matched(stored, stored.names[stored.one(series)], k_plus)
    return _relabelled(stored, index, matched, k_plus)


def by_chain(stored: StoredFit) -> Any:
    """Every series' regimes as [chain, draw, series, state, ...], with the states by place. A chain has its first draws
    with the likeliest number of regimes, and blanks fill out the series that have fewer.
    """
    import xarray

    found = []
    chains = len(stored.draws("k"))
    for index, matched in all_matched(stored, None, None, with_visits=True):
        used, places = draws_by_chain(matched, chains)
        taken = xarray.DataArray(places, {"chain": used, "place": np.arange(places.shape[1])})
        own = _relabelled(stored, index, matched).drop_vars("rare").isel(draw=taken).rename(place="draw")
        own = own.assign_coords({name: np.arange(matched.count) for name in ("state", "to_state") if name in own.dims})
        found.append(own.expand_dims(series=[stored.names[index]], axis=2))
    return xarray.concat(found, "series", join="outer", combine_attrs="drop")


def draws_by_chain(matched: Matched, chains: int) -> tuple[np.ndarray, np.ndarray]:
    """The chains that have matched draws, and [chain, draw] of as many places among those for each.

    Many chains store only a few draws each, so those that share a start are joined, as they are for nested R-hat.
    """
    owners = matched.draws * chains // len(matched.visited.k)
    owners = owners % START_GROUPS if chains >= MANY_CHAINS else owners
    counts = np.bincount(owners)
    used = counts >= min(LEAST_DRAWS, counts.max())  # one with fewer would cut all the others short
    places = np.argsort(owners, kind="stable")[starts_of(counts)[used, None] + np.arange(counts[used].min())]
    return np.flatnonzero(used), places


def _relabelled(stored: StoredFit, index: int, matched: Matched, k_plus: int | None = None) -> Any:
    import xarray

    variables: dict[str, Any] = {}
    labels: dict[str, Any] = {}
    for name, values in _parameters(stored, index, matched).items():
        if not np.isnan(values).all():
            dimensions = (BY_COLUMN | stored.dimensions)[name]
            variables[name] = ("draw", "state", *dimensions), values
            labels |= {dimension: stored.labels(dimension) for dimension in dimensions}
    variables["occupancy"] = ("draw", "state"), matched.occupancy(stored.visits(index).observed)
    if lengths := _dwell(stored, index, matched, k_plus):
        variables["dwell"] = ("draw", "state"), lengths[0]
        variables |= {
            name: (("draw", "state"), own) for name, own in dwell.of_durations(stored, index, matched).items()
        }
        variables["transition"] = ("draw", "state", "to_state"), matched.transitions()
    if stored.transitions.covariates.columns:
        slopes = between(matched, matched.visited.states["transition_slope"])
        variables["transition_slope"] = ("draw", "state", "to_state", "covariate"), slopes
        labels["covariate"] = stored.labels("covariate")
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
    """The mean visits in steps, as from `dwell.of_regimes`. Under `k_plus` they are the model's. A mixture has none."""
    if (transitions := matched.transitions()) is None:
        return None
    width = stored.emission(index).width
    if k_plus:
        return width * dwell.of_states(transitions), np.zeros(matched.count)
    lengths, endless = dwell.of_regimes(stored, index, matched, transitions)
    return width * lengths, endless


def quantiles(draws: np.ndarray, interval: float) -> np.ndarray:
    """The median and the interval's ends along the first axis, at the ranks that give few draws the right coverage."""
    tail = (1 - fields.number("interval", interval, 0.01, 0.9999)) / 2
    ranks = np.clip(np.array([0.5, tail, 1 - tail]) * (len(draws) + 1) - 1, 0, len(draws) - 1)
    ranked = np.sort(draws, axis=0)
    below = ranks.astype(int)
    low = ranked[below]
    high = ranked[np.ceil(ranks).astype(int)]
    with np.errstate(invalid="ignore"):  # the only state's dwell is infinite
        return np.where(low == high, low, low + (ranks - below).reshape(-1, *[1] * (draws.ndim - 1)) * (high - low))


def _code_headings(stored: StoredFit, index: int) -> list[str]:
    codes = stored.priors(index)["code_value"]
    return [f"probability[{code[0]:.0f}]" * bool(len(code) == 1 and np.isfinite(code[0])) for code in codes]


def _headings(stored: StoredFit, name: str) -> list[str]:
    """A heading for each entry of a parameter. It is empty for an entry that is redundant or impossible."""
    dimensions = (BY_COLUMN | stored.dimensions)[name]
    labels = [stored.labels(dimension) for dimension in dimensions]
    by_name = isinstance(stored.model.emission, Product)
    named = [axis for axis, own in enumerate(labels) if len(own) > 1 or "column" not in dimensions[axis] or by_name]
    possible: Any = (stored.values("resolved_priors").get("possible", np.zeros((1, 1))) > 0).any(axis=0)
    found = []
    for places in np.ndindex(*map(len, labels)):
        parts = [labels[axis][places[axis]] for axis in named]
        shown = places[0] > places[1] if name == "covariance" else name != "probability" or possible[places]
        found.append((f"{name}[{', '.join(parts)}]" if parts else name) * bool(shown))
    return found
