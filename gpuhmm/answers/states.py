"""Tables and arrays with a row for each time point."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers.new_data import New
from gpuhmm.answers.timeline import Asked, Labels, Timeline, new_timelines, timelines
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.errors import InputError
from gpuhmm.posterior import naming
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.regimes.visits import lasting

MOST_COMPARED = 10_000  # time points in a co-segmentation matrix


def own_states(stored: StoredFit, series: Names, asked: Asked) -> pd.DataFrame:
    indices = stored.indices(series)
    every = [stored.chosen(index, series) for index in indices]
    steps = {"pooled": stored.shown_steps(0, series)} if stored.members else {}
    return _table(stored, every, timelines(stored, stored.own_cases(indices), asked), steps, asked)


def new_states(stored: StoredFit, news: list[New], asked: Asked) -> pd.DataFrame:
    steps: dict[str, Any] = {}

    def cases() -> Iterator[Case]:
        for new in (new for new in news if new.place is not None):
            case, steps[new.data.names[0]] = new.case(stored)
            yield case

    return _table(stored, [new.given for new in news], new_timelines(stored, cases(), asked), steps, asked)


def state_probabilities(stored: StoredFit, series: str | None, asked: Asked) -> Any:
    import xarray

    index = stored.one(series)
    [(case, (probabilities, *_))] = timelines(stored, stored.own_cases([index]), asked._replace(levels=False))
    stored.check_found(int(np.isfinite(probabilities).all()), 1, asked.k_plus)
    matched = stored.matched(index, asked.k_plus)
    assert matched
    coordinates = _coordinates(case.data, "step", slice(None)) | {"state": naming.as_states(matched.names)}
    found = xarray.DataArray(probabilities[:, :-1], coordinates, ("step", "state"), "prob")
    return found[stored.shown_steps(index, series)]


def cosegmentation(stored: StoredFit, series: str | None, every: int, backend: str) -> Any:
    import xarray

    case, drawn = next(stored.paths(stored.own_cases([stored.one(series)]), backend))
    steps = slice(None, None, fields.whole("every", every, 1, 10**9))
    if (size := len(case.data.times[steps])) > MOST_COMPARED:
        raise InputError(f"that compares {size:,} time points, and the limit is {MOST_COMPARED:,}; raise `every`")
    together = np.zeros((size, size), np.float32)
    count = 0
    regimes = Labels(stored, case, None)
    windows = stored.windows(case)
    places = windows.to_steps(np.arange(windows.lengths.sum()))[steps]
    for part in drawn:
        paths = regimes.of_states[regimes.numbered(part)[:, places]]
        for members in ((paths == state).astype(np.float32) for state in range(paths.max() + 1)):
            together += (used := members[members.any(axis=1)]).T @ used
        count += len(paths)
    coordinates = _coordinates(case.data, "step", steps) | _coordinates(case.data, "other_step", steps, "other_")
    return xarray.DataArray(together / count, coordinates, ("step", "other_step"), "prob")


def _coordinates(data: Dataset, dimension: str, steps: slice, prefix: str = "") -> dict[str, Any]:
    sequences = np.repeat(data.sequence_names, data.lengths)
    return {f"{prefix}sequence": (dimension, sequences[steps]), f"{prefix}time": (dimension, data.times[steps])}


def keys_of(every: list[Dataset]) -> dict[str, Any]:
    """The columns that say which step each row is."""
    owners = np.repeat(np.arange(len(every)), [len(data.times) for data in every])
    sequences = pd.Categorical([name for data in every for name in data.sequence_names])
    return {
        "series": pd.Categorical.from_codes(owners, [data.names[0] for data in every]),
        "sequence": sequences.repeat(np.concatenate([data.lengths for data in every])),
        "time": np.concatenate([data.times for data in every]),
    }


def value_columns(outline: Dataset, values: np.ndarray) -> dict[str, Any]:
    found = {}
    for heading, name, own in zip(headings("value", outline.columns), outline.columns, values.T, strict=True):
        if name in outline.text_columns:
            own = pd.Categorical.from_codes(np.nan_to_num(own, nan=-1).astype(int), outline.symbols)
        found[heading] = own
    return found


def _table(
    stored: StoredFit, every: list[Dataset], found: Iterator[tuple[Case, Timeline]], steps: dict[str, Any], asked: Asked
) -> pd.DataFrame:
    """The table of states. Where only some of a case's steps are to be shown, `steps` has them under its name.

    A series with no draws keeps its rows, with blanks.
    """
    lengths = np.array([len(data.times) for data in every])
    starts = dict(zip((data.names[0] for data in every), starts_of(lengths), strict=True))
    numeric = ~np.isin(stored.columns, stored.outline.text_columns)
    codes = np.full(lengths.sum(), -1, np.int32)
    figures = np.full((2 + numeric.sum(), len(codes)), np.nan)
    names: dict[Any, int] = {}
    chances: dict[Any, np.ndarray] = defaultdict(lambda: np.zeros(len(codes)))
    for case, (probabilities, changes, levels) in found:
        name = case.data.names[0]
        shown = steps.get(name, slice(None))
        matched = stored.matched(case.place, asked.k_plus)
        states = likeliest_states(stored, case, probabilities, asked)[shown]
        probabilities = probabilities[shown]
        rows = slice(starts[name], starts[name] + len(states))
        figures[:, rows] = probabilities[np.arange(len(states)), states], changes[shown], *levels[shown].T[numeric]
        if matched:
            own = [*matched.names, *[naming.UNVISITED] * (not case.fitted)]
            codes[rows] = np.array([names.setdefault(one, len(names)) for one in own])[states]
            for one, column in zip(own if asked.probabilities else (), probabilities.T, strict=False):
                chances[one][rows] = column.round(4)
    if asked.k_plus:
        stored.check_found(int((codes[starts_of(lengths)] >= 0).sum()), len(every), asked.k_plus)
    table = keys_of(every) | {"state": naming.state_column(codes, list(names))}
    table |= {"prob": figures[0].round(4), "change_prob": figures[1].round(4)}
    table |= dict(zip(np.array(headings("level", stored.columns))[numeric].tolist(), figures[2:], strict=True))
    table |= value_columns(every[0], np.concatenate([data.values for data in every]))
    frame = pd.DataFrame(table | probability_columns(chances, codes >= 0), copy=False)
    frame.attrs["column"] = stored.columns[0]  # for a plot's label
    frame.attrs["regimes"] = naming.as_states(list(names))  # and for its colours
    return frame


def probability_columns(chances: dict[Any, np.ndarray], found: np.ndarray) -> dict[str, np.ndarray]:
    """Numbers in their order, then names, and last the states that the fit didn't visit."""
    order = sorted(chances, key=lambda name: (name == naming.UNVISITED, name if isinstance(name, int) else np.inf))
    return {
        f"p_{naming.text_of(name)}": chances[name] if found.all() else np.where(found, chances[name], np.nan)
        for name in order
    }


def likeliest_states(stored: StoredFit, case: Case, probabilities: np.ndarray, asked: Asked) -> np.ndarray:
    """Each step's likeliest regime. Filtered states ignore `least_visit`, since enforcing it would look ahead."""
    if stored.merging and stored.merging.least_visit and not (asked.k_plus or asked.filtered):
        least = math.ceil(stored.merging.least_steps(stored.data(case.place).lengths.sum()))
        return lasting(probabilities[:, : -1 if case.fitted else None], case.data.lengths, least)
    return probabilities.argmax(axis=1)


def headings(name: str, columns: list[str]) -> list[str]:
    return [name] if len(columns) == 1 else [f"{name}[{column}]" for column in columns]
