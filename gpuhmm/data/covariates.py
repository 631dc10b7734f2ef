"""The columns that act on the values."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpuhmm.data import cells, times
from gpuhmm.data.dataset import Covariates, Dataset
from gpuhmm.data.options import Reading, plain
from gpuhmm.errors import InputError

STEP = ("", "step")  # the label of the step's number, which a season needs
MOST_LEVELS = 20


def from_table(table: pd.DataFrame, rows: np.ndarray, roles: Reading, hint: str) -> Covariates:
    labels, columns = [], []
    for name in table:
        if (
            name in roles.known
            or cells.are_symbols(table[[name]])
            or (table[name].dtype == "category" and table[name].cat.categories.dtype.kind in "iu")
        ):
            codes, levels = cells.symbols(table[[name]])
            if len(levels) > MOST_LEVELS:
                raise InputError(f"column {name!r} has {len(levels):,} levels; the limit is {MOST_LEVELS}")
            columns.append(np.where(np.isnan(codes), np.nan, codes == np.arange(len(levels))))
        else:
            columns, levels = [*columns, cells.numbers(table[[name]], rows, roles.decimal, hint)], [""]
            for at in np.flatnonzero(np.isinf(columns[-1]))[:1]:
                raise InputError(f"row {rows[at]}: covariate {name!r} is infinite")
        labels += [(name.strip(), level) for level in levels]
    return Covariates(labels, np.hstack(columns))


def offset_label(column: str) -> tuple[str, str]:
    return "", f"offset of {column}"


def heading(label: tuple[str, str]) -> str:
    return "=".join(label) if all(label) else label[0] or f"({label[1]})"


def aligned(dataset: Dataset, labels: list[tuple[str, str]]) -> Dataset:
    """With these covariates, but for those that no column gave. A level that it lacks is never present."""
    if not (labels := [label for label in labels if label[0]]):
        return replace(dataset, covariates=None)
    given = dataset.covariates or Covariates([], dataset.values[:, :0])
    own = {(plain(column), level): values for (column, level), values in zip(given.labels, given.values.T, strict=True)}
    wanted, absent = (
        [(plain(column), level) for column, level in labels],
        {column: 0 * values for (column, _), values in own.items()},
    )
    for (column, level), values in own.items():
        at = np.flatnonzero(values > 0 if level else ~np.isnan(values))
        if column and (column, level) not in wanted and at.size:
            raise InputError(
                f"{dataset.locate(at[0])}: covariate {column!r} is {repr(level) if level else 'a number'}, "
                f"which it never was in the fit"
            )
    blank = np.full(len(dataset.times), np.nan)
    values = np.column_stack([own.get(label, absent.get(label[0], blank)) for label in wanted])
    return replace(dataset, covariates=Covariates(labels, values))


def with_steps(dataset: Dataset, fitted: Dataset | None = None) -> Dataset:
    """With each step's number as a covariate: from its series' start, or from that of the `fitted` series."""
    before, found = [fitted] if fitted else [], dataset.covariates or Covariates([], dataset.values[:, :0])
    each = (dataset.between(place, place + 1) for place in range(len(dataset.names)))
    steps = np.concatenate([times.step_numbers(*before, series)[-len(series.times) :] for series in each])
    columns = dict(zip(found.labels, found.values.T, strict=True)) | {STEP: steps}
    return replace(dataset, covariates=Covariates(list(columns), np.column_stack(list(columns.values()))))
