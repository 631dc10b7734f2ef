"""Several files, sheets or tables as one dataset."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gpuhmm.data.cells import check_symbols, natural
from gpuhmm.data.covariates import aligned
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.options import Reading, listed, plain, storable
from gpuhmm.errors import InputError


def join(named: Iterable[tuple[Any, Any]], read_one: Callable[[Any, Reading], Dataset], reading: Reading) -> Dataset:
    """An item that names no series is one, under its own name. One that is empty will fail alone."""
    parts, empty = [], []
    for name, item in named:
        try:
            part = read_one(item, reading)
        except InputError as error:
            if not str(error).endswith(("no observations", "it is empty")):
                raise
            empty.append(storable(name))
            continue
        reading = replace(reading, symbolic=part.symbols is not None and not part.numeric)
        parts.append(replace(part, names=[storable(name)]) if part.names == ["series"] else part)
    if not parts:
        raise InputError("the data holds no observations")
    first, one = parts[0], np.ones(1, np.int64)
    blank = replace(first.between(0, 1), sequence_counts=one, sequence_names=["0"], lengths=one, rows=one)
    blank = replace(
        blank,
        values=first.values[:1] * np.nan,
        times=first.times[:1],
        covariates=first.covariates and first.covariates.at([0]),
    )
    return _concatenate([_like(first, part) for part in parts] + [replace(blank, names=[name]) for name in empty])


def _like(first: Dataset, part: Dataset) -> Dataset:
    """With the first's columns, in its order."""
    wanted, found = (list(map(plain, dataset.columns)) for dataset in (first, part))
    if len(wanted) != len(found) or (len(found) > 1 and sorted(wanted) != sorted(found)):
        other = f"{part.names[0]!r} has {listed(part.columns)}"
        raise InputError(f"series {first.names[0]!r} has columns {listed(first.columns)}, but {other}")
    if len(first.text_columns) != len(part.text_columns):
        raise InputError(f"series {first.names[0]!r} and {part.names[0]!r} don't have text in the same columns")
    if (first.times.dtype.kind == "M") != (part.times.dtype.kind == "M"):
        raise InputError(f"of series {first.names[0]!r} and {part.names[0]!r}, only one has dates for its times")
    return replace(part, values=part.values[:, list(map(found.index, wanted))]) if len(found) > 1 else part


def _concatenate(parts: list[Dataset]) -> Dataset:
    steps = {part.time_step for part in parts}
    return Dataset.stack(
        alike(parts), time_step=steps.pop() if len(steps) == 1 else "time step different for each series"
    )


def alike(parts: list[Dataset]) -> list[Dataset]:
    """With all the symbols and the covariates' levels that any has."""
    if parts[0].symbols is not None:
        alphabet = sorted({symbol for part in parts for symbol in part.symbols or ()}, key=natural)
        check_symbols(len(alphabet), "the data")
        parts = [part.in_alphabet(alphabet) for part in parts]
    found = [label for part in parts if part.covariates for label in part.covariates.labels]
    columns = list(dict.fromkeys(plain(column) for column, _ in found))
    spelled = {plain(column): column for column, _ in reversed(found)}
    labels = {(spelled[plain(column)], level) for column, level in found}
    return [
        aligned(part, sorted(labels, key=lambda label: (columns.index(plain(label[0])), natural(label[1]))))
        for part in parts
    ]
