"""The columns that act on the values."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from gpuhmm.data import cells, times
from gpuhmm.data.dataset import Covariates, Dataset
from gpuhmm.data.decimals import DecimalMark
from gpuhmm.data.options import Reading, is_named, plain
from gpuhmm.errors import InputError

STEP = ("", "step")  # the label of the step's number, which a season needs
TOTAL = ("", "total")  # and of the sum of its values, which the multinomial takes as given
MOST_LEVELS = 20
MOST_TERMS = 20  # slopes in one regression


def from_table(
    table: pd.DataFrame, rows: np.ndarray, roles: Reading, mark: DecimalMark
) -> tuple[Covariates, list[str]]:
    """Read these columns as covariates. Also returns a note for each misspelled level that was corrected."""
    labels = []
    columns = []
    notes = []
    for name in table:
        if _holds_levels(table[name], roles):
            codes, typed = cells.symbols(table[[name]])
            meant = _spellings(typed, codes, roles.fitted_levels.get(plain(name), ()))
            levels = sorted(set(meant), key=cells.natural)
            if len(levels) > MOST_LEVELS:
                raise InputError(f"column {name!r} has {len(levels):,} levels; the limit is {MOST_LEVELS}")
            for one, other in zip(typed, meant, strict=True):
                if one != other:
                    notes.append(f"in {name!r}, {one!r} is taken as {other!r}")
            indicators = np.vstack([np.eye(len(levels))[list(map(levels.index, meant))], np.full(len(levels), np.nan)])
            columns.append(indicators[np.nan_to_num(codes[:, 0], nan=-1).astype(int)])
        else:
            columns.append(cells.numbers(table[[name]], rows, mark))
            levels = [""]
            for at in np.flatnonzero(np.isinf(columns[-1]))[:1]:
                raise InputError(f"row {rows[at]}: covariate {name!r} is infinite")
        labels += [(name.strip(), level) for level in levels]
    return Covariates(labels, np.hstack(columns)), notes


def _holds_levels(column: pd.Series, roles: Reading) -> bool:
    if column.name in roles.known or plain(column.name) in roles.fitted_levels:
        return True
    numbered = column.dtype == "category" and column.cat.categories.dtype.kind in "iu"
    return not roles.fitted and (numbered or cells.are_symbols(column.to_frame()))


def _spellings(typed: list[str], codes: np.ndarray, fitted: Sequence[str]) -> list[str]:
    """Correct typing slips, and a fitted level that is spelled another way throughout, as a spreadsheet's TRUE is."""
    absent = {cells.loosely(level): level for level in fitted if level not in typed}
    typed = [level if level in fitted else absent.get(cells.loosely(level), level) for level in typed]
    return cells.without_slips(typed, lambda: np.bincount(codes[~np.isnan(codes)].astype(int)), fitted)


def from_columns_only(dataset: Dataset) -> Dataset:
    """Drop the covariates that a fit adds itself, and keep those that were read from columns."""
    return aligned(dataset, dataset.covariate_labels)


def without_unused_levels(dataset: Dataset) -> Dataset:
    if not dataset.covariates:
        return dataset
    labels, values = dataset.covariates
    used = [not level or bool((own == 1).any()) for (_, level), own in zip(labels, values.T, strict=True)]
    return replace(dataset, covariates=Covariates(list(compress(labels, used)), values[:, used]))


def offset_label(column: str) -> tuple[str, str]:
    return "", f"offset of {column}"


def heading(label: tuple[str, str]) -> str:
    return "=".join(label) if all(label) else label[0] or f"({label[1]})"


def aligned(dataset: Dataset, labels: list[tuple[str, str]]) -> Dataset:
    """Give the dataset these covariates, except any that no column gave. A level that it lacks gets zeros."""
    if not (labels := [label for label in labels if label[0]]):
        return replace(dataset, covariates=None)
    given = zip(dataset.covariate_labels, dataset.covariate_values.T, strict=True)
    own = {(plain(column), level): values for (column, level), values in given}
    wanted = [(plain(column), level) for column, level in labels]
    absent = {column: 0 * values for (column, _), values in own.items()}
    for (column, level), values in own.items():
        at = np.flatnonzero(values > 0 if level else ~np.isnan(values))
        if column and (column, level) not in wanted and at.size:
            found = repr(level) if level else "a number"
            raise InputError(f"{dataset.locate(at[0])}: covariate {column!r} is {found}, which it never was in the fit")
    blank = np.full(len(dataset.times), np.nan)
    values = np.column_stack([own.get(label, absent.get(label[0], blank)) for label in wanted])
    return replace(dataset, covariates=Covariates(labels, values))


def with_steps(dataset: Dataset, fitted: Dataset | None = None) -> Dataset:
    """Add each step's number as a covariate, counted from its series' start, or from that of the `fitted` series."""
    before = [fitted] if fitted else []
    each = dataset.each_series()
    steps = np.concatenate([times.step_numbers(*before, series)[-len(series.times) :] for series in each])
    return with_covariate(dataset, STEP, steps)


def with_totals(dataset: Dataset) -> Dataset:
    return with_covariate(dataset, TOTAL, dataset.values.sum(axis=1))


def with_covariate(dataset: Dataset, label: tuple[str, str], values: np.ndarray) -> Dataset:
    """Add it after the others, or replace it where it stands."""
    columns = dict(zip(dataset.covariate_labels, dataset.covariate_values.T, strict=True)) | {label: values}
    return replace(dataset, covariates=Covariates(list(columns), np.column_stack(list(columns.values())).astype(float)))


def regressor_places(labels: list[tuple[str, str]], names: Sequence[str]) -> list[int]:
    """The places of the named covariates among `labels`. A text column's first level is the baseline, and has none."""
    return [
        place
        for place, (column, level) in enumerate(labels)
        if column and is_named(column, names) and (not level or (place and labels[place - 1][0] == column))
    ]


def standard_units(regressors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The regressors' means and standard deviations. An indicator is only centred."""
    means = regressors.mean(axis=0)
    sds = regressors.std(axis=0)
    sds[(sds <= 1e-12 * np.abs(means)) | np.isin(regressors, (0, 1)).all(axis=0)] = 1
    return means, sds
