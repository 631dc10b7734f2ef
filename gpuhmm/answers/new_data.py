"""Read data that a fit hasn't seen, and join it to the fitted sequences that it follows on from."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.answers.inferring import Case
from gpuhmm.answers.source import Source
from gpuhmm.data.covariates import STEP, aligned, offset_label, with_steps
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.data.extending import Extended, extend
from gpuhmm.data.options import Reading, listed, plain
from gpuhmm.data.reading import read
from gpuhmm.data.times import on_grid_of
from gpuhmm.errors import InputError
from gpuhmm.families import Auto
from gpuhmm.families.auto import Baselines, with_offsets
from gpuhmm.terminal import say


class New(NamedTuple):
    """One series of the new data."""

    data: Dataset
    place: int | None  # of the fitted series whose draws serve it, if any does
    timed: bool
    follows: bool

    def extended(self, source: Source, whole: bool = True) -> Extended:
        """The fitted series with this data added. Unless `whole`, it has only the sequences that the data is in."""
        assert self.place is not None
        found = extend(source.data(self.place), self.data, self.timed, self.follows, whole=whole)
        if not self.timed and found.data.covariates and STEP in found.data.covariates.labels:
            return found._replace(data=with_steps(found.data))
        return found

    def case(self, source: Source) -> tuple[Case, np.ndarray]:
        """Its sequences with their history, and the place of each of its own steps among those."""
        assert self.place is not None
        parameters = source.parameters(self.place)
        assert parameters
        data, _, sources = self.extended(source, whole=False)
        steps = np.flatnonzero(sources >= 0)
        return Case(data, self.place, parameters, fitted=False), steps[np.argsort(sources[steps])]


def with_any(data: Dataset, steps: np.ndarray) -> np.ndarray:
    """A mask of the whole sequences that have any of these steps."""
    return np.repeat(np.logical_or.reduceat(steps, starts_of(data.lengths)), data.lengths)


def read_new(source: Source, data: Any, reading: dict[str, Any]) -> Dataset:
    """As the fit's data was read, and with its columns. The column of known states may be left out."""
    fitted, outline = source.reading, source.outline
    options = source.model.reading(Reading(**fitted | reading, hints=(*fitted.keys() - reading, "known")))
    options = replace(options, symbols=outline.symbols or (), value=reading.get("value", fitted["value"]))
    if isinstance(source.model.emission, Auto):
        kinds = {column: column in outline.text_columns for column in outline.columns}
        options = replace(
            options,
            symbolic=bool(outline.symbols),
            symbolic_columns=kinds if outline.symbols and len(kinds) > 1 else None,
        )
    return _in_columns(read(data, options), source.columns, "value" in reading)


def _in_columns(data: Dataset, columns: list[str], renamed: bool) -> Dataset:
    """`renamed` says that the user chose the value columns, so their names may differ from the fit's."""
    if len(data.columns) != len(columns):
        raise InputError(f"the fit has {len(columns)} value columns, and the new data {len(data.columns)}")
    if sorted(names := list(map(plain, data.columns))) == sorted(map(plain, columns)):
        order = [names.index(plain(name)) for name in columns]
        data = replace(data, values=data.values[:, order], columns=[data.columns[place] for place in order])
    elif not (renamed or plain(columns[0]).startswith("value") or names[0].startswith("value")):
        raise InputError(
            f"the fit is of {listed(columns)}, but the new data has {listed(data.columns)}; "
            "to use that, name it with --value"
        )
    if len(infinite := np.flatnonzero(np.isinf(data.values).any(axis=1))):
        raise InputError(f"{data.locate(infinite[0])} holds an infinity")
    numeric = tuple(name for name, own in zip(columns, data.columns, strict=True) if own in data.numeric)
    return replace(data, columns=columns, numeric=numeric)


def pair_up(source: Source, data: Dataset, follows: bool, known: bool = True) -> list[New]:
    """Each new series, with the fitted one of its name. A fit of one series, or a pooled one, takes any name.

    Any known states in it are kept only if `known`.
    """
    labels, timed = source.outline.covariates.labels if source.outline.covariates else [], on_one_clock(source, data)
    if data.covariates and not known:
        kept = np.array([not source.switching.is_known(column) for column, _ in data.covariates.labels], bool)
        data = replace(data, covariates=data.covariates._replace(values=np.where(kept, data.covariates.values, np.nan)))
    data = aligned(data if data.symbols is None else data.in_alphabet(source.labels("symbol")), labels)
    indices = [0 if len(source.names) == 1 else source.places.get(name) for name in data.names]
    if unfitted := [repr(name) for name, index in zip(data.names, indices, strict=True) if index is None]:
        if len(unfitted) == len(indices):
            raise InputError(f"the fit has no series {listed(unfitted)}")
        say(f"The fit has no series {listed(unfitted)}, so they get blanks.")
    failed, found = source.values("constant_data")["failure"] != "", []
    for place, index in enumerate(indices):
        series = data.between(place, place + 1)
        if index is None or failed[index]:
            found.append(New(series, None, timed, follows))
        else:
            found.append(New(_beside(source, index, series, labels, timed), index, timed, follows))
    return found


def on_one_clock(source: Source, data: Dataset) -> bool:
    """Whether new data's times can be compared with the fit's."""
    alike = (data.times.dtype.kind == "M") == (source.outline.times.dtype.kind == "M")
    return bool(source.reading["time"] and data.reading["time"] and alike)


def _beside(source: Source, index: int, series: Dataset, labels: list[tuple[str, str]], timed: bool) -> Dataset:
    """On the fitted series' grid, where both have times, and with the covariates that no column gives."""
    fitted = source.data(index) if timed else None
    series = on_grid_of(fitted, series) if fitted else series
    series = with_steps(series, fitted) if STEP in labels else series
    if offset_label(source.columns[0]) not in labels:
        return series
    baselines = source.remembered(index, "baselines", lambda: Baselines(source.data(index), source.choices[index]))
    return with_offsets(series, baselines.of(series))
