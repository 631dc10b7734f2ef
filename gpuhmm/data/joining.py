"""Several files, sheets or tables as one dataset."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gpuhmm.data.cells import check_symbols, natural
from gpuhmm.data.covariates import aligned
from gpuhmm.data.dataset import NO_SEQUENCE, NO_SERIES, Dataset
from gpuhmm.data.options import Reading, listed, plain, storable
from gpuhmm.data.overlaying import overlay
from gpuhmm.data.times import refuse_repeats
from gpuhmm.errors import InputError


def join(
    named: list[tuple[Any, Any]], read_one: Callable[[Any, Reading], Dataset], reading: Reading, chosen: bool = False
) -> Dataset:
    """Read and join the items. One that names no series is a series of its own name, and an empty one fails alone.

    In an update of one series such items are all its rows, unless the user has `chosen` their names as those of series.
    """
    lone = list(reading.fitted_series) if reading.updating and len(reading.fitted_series) == 1 else []
    as_rows = bool(lone) and not chosen and lone[0] not in (storable(name) for name, _ in named)
    by_items = False
    parts = []
    empty = []
    for name, item in named:
        try:
            part = read_one(item, reading)
        except InputError as error:
            if not str(error).endswith(("no observations", "it is empty")):
                raise
            empty.append(storable(name))
            continue
        reading = replace(reading, symbolic=part.symbols is not None and not part.numeric)
        if part.names == [NO_SERIES] and not as_rows:
            part = replace(part, names=[storable(name)])
            by_items = True
        parts.append(part)
    if not parts:
        raise InputError("the data holds no observations")
    first = parts[0]
    one = np.ones(1, np.int64)
    first_step = first.select(first.names[:1], one, [NO_SEQUENCE], one, [0])
    blank = replace(first_step, values=first_step.values * np.nan, rows=one)
    blanks = [replace(blank, names=[name]) for name in empty if not reading.updating]
    dataset = _concatenate([_like(first, part) for part in parts] + blanks, bool(reading.fitted))
    conventions = replace(
        first.conventions,
        counter=first.conventions.counter if as_rows else None,
        constants=first.conventions.constants if as_rows else {},
        blank_rows=bool(blanks) or any(part.conventions.blank_rows for part in parts),
        named_by_files=by_items and not chosen,
    )
    return replace(dataset, conventions=conventions)


def _like(first: Dataset, part: Dataset) -> Dataset:
    """Put the part's columns in the first part's order, after checking that the two can be joined."""
    wanted, found = (list(map(plain, dataset.columns)) for dataset in (first, part))
    if len(wanted) != len(found) or (len(found) > 1 and sorted(wanted) != sorted(found)):
        other = f"{part.names[0]!r} has {listed(part.columns)}"
        raise InputError(f"series {first.names[0]!r} has columns {listed(first.columns)}, but {other}")
    if len(first.text_columns) != len(part.text_columns):
        raise InputError(f"series {first.names[0]!r} and {part.names[0]!r} don't have text in the same columns")
    if (first.times.dtype.kind == "M") != (part.times.dtype.kind == "M"):
        raise InputError(f"of series {first.names[0]!r} and {part.names[0]!r}, only one has dates for its times")
    return replace(part, values=part.values[:, list(map(found.index, wanted))]) if len(found) > 1 else part


def _concatenate(parts: list[Dataset], are_new: bool) -> Dataset:
    names = [name for part in parts for name in part.names]
    if are_new and len(set(names)) < len(names):
        return _as_one_table(alike(parts))
    steps = {part.time_step for part in parts}
    time_step = steps.pop() if len(steps) == 1 else "time step different for each series"
    return Dataset.stack(alike(parts), time_step=time_step)


def _as_one_table(parts: list[Dataset]) -> Dataset:
    """Merge files of new data that have rows of the same series, such as those of two months. They may overlap."""
    if not all(part.reading["time"] for part in parts):
        raise InputError(
            "several files or tables are of one series, but have no times to order them; give one at a time"
        )
    for part in parts:
        refuse_repeats(part)
    data, _, _, changed = overlay(parts)
    for step in np.flatnonzero(changed)[:1]:
        raise InputError(
            f"two files or tables differ at time {data.times[step]} ({data.locate(step)}); "
            "if they are different series, name them in a column, and if one corrects the other, give one at a time"
        )
    return data


def alike(parts: list[Dataset]) -> list[Dataset]:
    """Give every part all the symbols and covariate levels that any of them has."""
    if parts[0].symbols is not None:
        alphabet = sorted({symbol for part in parts for symbol in part.symbols or ()}, key=natural)
        check_symbols(len(alphabet), "the data")
        parts = [part.in_alphabet(alphabet) for part in parts]
    found = [label for part in parts for label in part.covariate_labels]
    columns = list(dict.fromkeys(plain(column) for column, _ in found))
    spelled = {plain(column): column for column, _ in reversed(found)}
    labels = {(spelled[plain(column)], level) for column, level in found}
    ordered = sorted(labels, key=lambda label: (columns.index(plain(label[0])), natural(label[1])))
    return [aligned(part, ordered) for part in parts]
