"""Tables of the transitions between regimes, and of what drives them."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.derived import completed
from gpuhmm.answers.regimes import ENDINGS, all_matched, between, head_of, key_table, quantiles
from gpuhmm.data.cells import symbol_text
from gpuhmm.data.covariates import regressor_places
from gpuhmm.data.options import is_named, listed, plain
from gpuhmm.errors import InputError
from gpuhmm.posterior.relabel import Matched
from gpuhmm.posterior.stored_fit import Names, StoredFit

At = Mapping[str, Any] | None  # a value, or a list of them, for some of the covariates
MOST_SETTINGS = 10_000


def transitions(stored: StoredFit, series: Names, k_plus: int | None, at: At, interval: float) -> pd.DataFrame:
    keys = []
    figures = []
    for head, matched, transitions in _matrices(stored, series, k_plus, at):
        keys += [head | {"from_state": one, "to_state": other} for one, other in product(matched.names, repeat=2)]
        figures.append(_means(transitions, interval))
    table = key_table(keys).join(_columns(figures, "prob"))
    widths = np.array([stored.emission(stored.places[key["series"]]).width for key in keys])
    return table.assign(per_steps=widths) if widths.max() > 1 else table


def stationary(stored: StoredFit, series: Names, k_plus: int | None, at: At, interval: float) -> pd.DataFrame:
    keys = []
    figures = []
    for head, matched, transitions in _matrices(stored, series, k_plus, at):
        keys += [head | {"state": name} for name in matched.names]
        figures.append(_means(_long_run(transitions, matched.average(matched.visited.start)), interval))
    return key_table(keys).join(_columns(figures, "share"))


def _long_run(transitions: np.ndarray, start: np.ndarray) -> np.ndarray:
    """By squaring a lazy chain, so that a periodic or a reducible one has its limit too."""
    transitions = (transitions + np.eye(transitions.shape[1])) / 2
    for _ in range(64):
        transitions = transitions @ transitions
        transitions /= transitions.sum(axis=2, keepdims=True)
    return np.einsum("dj,djk->dk", (start + 1e-300) / (start + 1e-300).sum(axis=1, keepdims=True), transitions)


def slopes(stored: StoredFit, series: Names, interval: float) -> pd.DataFrame:
    if not stored.transitions.covariates.columns:
        raise InputError("the fit has no covariates on its transitions; --transition-covariate adds them")
    keys = []
    own = []
    standard = []
    labels = stored.labels("covariate")
    places = _driving_places(stored)
    for index, matched in all_matched(stored, series, None):
        sources, targets = np.nonzero(~np.eye(matched.count, dtype=bool) & stored.transitions.constraints.allowed[1:])
        values = between(matched, matched.visited.states["transition_slope"])[:, sources, targets][..., places]
        for source, target in zip(sources, targets, strict=True):
            pair = {"from_state": matched.names[source], "to_state": matched.names[target]}
            keys += [{"series": stored.names[index], **pair, "covariate": labels[place]} for place in places]
        units = stored.priors(index)["transition_unit"][places]
        own.append(quantiles(values.reshape(len(values), -1), interval).T)
        standard.append(quantiles((values * units).reshape(len(values), -1), interval).T)
    return key_table(keys).join(_columns(own, "slope")).join(_columns(standard, "standard_slope"))


def covariate_range(stored: StoredFit, name: str, index: int) -> list[Any]:
    labels, values = stored.data(index).covariates or ([], np.zeros((0, 0)))
    if not (places := [place for place, (column, _) in enumerate(labels) if plain(column) == plain(name)]):
        raise InputError(f"the fit has no covariate {name!r}")
    if labels[places[0]][1]:
        return [labels[place][1] for place in places]
    low, high = np.nan_to_num(pd.Series(values[:, places[0]]).agg(["min", "max"]))
    return list(np.linspace(low, high, 50).tolist())


def _matrices(
    stored: StoredFit, series: Names, k_plus: int | None, at: At
) -> Iterator[tuple[dict[str, Any], Matched, np.ndarray]]:
    """For each series and each setting of the covariates: the first columns of its rows, and [draw, from, to]."""
    settings, rows = _settings(stored, at or {})
    for index, matched in all_matched(stored, series, k_plus):
        if (transitions := matched.transitions()) is None:
            raise InputError("a mixture has no transitions; its weights are the regimes' occupancy")
        matrices = map(partial(between, matched), _driven(stored, index, matched, rows)) if at else [transitions]
        for setting, own in zip(settings, matrices, strict=True):
            yield head_of(stored, index, matched) | setting, matched, own


def _driven(stored: StoredFit, index: int, matched: Matched, rows: np.ndarray) -> Any:
    """[setting, visited state, next state]."""
    means = stored.priors(index)["transition_centre"]
    rows = completed(rows, stored.data(index).covariate_values, _driving_places(stored), means)
    return stored.transition_matrices(index, matched.visited, rows).reshape(len(rows), -1, matched.count)


def _driving_places(stored: StoredFit) -> list[int]:
    """The places, among all the data's covariates, of those that have slopes on the transitions."""
    return regressor_places(stored.outline.covariate_labels, stored.transitions.covariates.columns)


def _settings(stored: StoredFit, at: Mapping[str, Any]) -> tuple[list[dict[str, Any]], np.ndarray]:
    """Every combination of the values, also as rows of the covariates, with NaN for those that have none."""
    labels = stored.outline.covariate_labels
    columns = dict.fromkeys(column for column, _ in labels if column)
    driving = [column for column in columns if is_named(column, stored.transitions.covariates.columns)]
    for name in (name for name in at if plain(name) not in map(plain, driving)):
        raise InputError(f"{name!r} is no covariate of the transitions; the fit has {listed(driving) or 'none'}")
    lists = [np.ravel(np.array(values, object)) for values in at.values()]
    fields.whole("the number of settings in `at`", int(np.prod(list(map(len, lists)))), 1, MOST_SETTINGS)
    settings = [dict(zip(at, values, strict=True)) for values in product(*lists)]
    rows = np.full((len(settings), len(labels)), np.nan)
    for row, setting in zip(rows, settings, strict=True):
        for name, value in setting.items():
            levels = {level: place for place, (column, level) in enumerate(labels) if plain(column) == plain(name)}
            if "" in levels:
                row[levels[""]] = setting[name] = _number(name, value)
            else:
                row[list(levels.values())] = 0
                row[levels[fields.choice(name, symbol_text(value), levels)]] = 1
    return [{f"at[{name}]": value for name, value in setting.items()} for setting in settings], rows


def _number(name: str, value: Any) -> float:
    try:
        return fields.number(name, float(value))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r}") from None


def _means(draws: np.ndarray, interval: float) -> np.ndarray:
    cells = draws.reshape(len(draws), -1)
    return np.column_stack([cells.mean(axis=0), *quantiles(cells, interval)[1:]])


def _columns(figures: list[np.ndarray], name: str) -> pd.DataFrame:
    return pd.DataFrame(np.vstack(figures), columns=[name + ending for ending in ENDINGS])
