"""Delimited text files."""

import warnings
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data import cells
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.tables import Columns, from_frame
from gpuhmm.errors import InputError

SEPARATORS = ",;\t"


def read_csv(path: str | PathLike[str], columns: Columns, symbolic: bool) -> Dataset:
    separator, header = max(
        ((mark, list(_parse(path, sep=mark, nrows=0))) for mark in SEPARATORS), key=lambda x: len(x[1])
    )
    if pd.to_numeric(pd.Series(header), errors="coerce").notna().all():
        raise InputError(f"{path}: the first row holds numbers; add a header row that names the columns")
    roles = columns.resolve([name for name in header if not name.startswith("Unnamed: ")])
    text = [name for name in (roles.series, roles.sequence, *(roles.values if symbolic else ())) if name]
    missing = {name: [""] if name in text else cells.MISSING for name in header}
    decimal = "," if separator == ";" else "."
    frame = _parse(path, sep=separator, decimal=decimal, dtype=dict.fromkeys(text, "category"), na_values=missing)
    for name in roles.values if decimal == "," and not symbolic else ():
        _refuse_grouped_digits(frame[name])
    # An empty row is a missing observation only where a row's place is all that gives its time.
    filled = frame.notna().any(axis=1)
    keep = filled if roles.time or roles.series or roles.sequence else filled[::-1].cummax()[::-1]
    return from_frame(frame[keep], roles, symbolic, rows=np.flatnonzero(keep) + 2)


def _refuse_grouped_digits(column: pd.Series) -> None:
    if column.dtype.kind != "O":
        return
    dotted = column[column.str.contains(".", regex=False, na=False)]
    if len(dotted) and dotted.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}").all():
        raise InputError(
            f"in column {column.name!r} of a file with semicolons, the dot in {dotted.iloc[0]} may mark decimals "
            "or thousands; save it with decimal commas and no thousands mark"
        )


def _parse(path: str | PathLike[str], **options: Any) -> pd.DataFrame:
    options |= {"keep_default_na": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # a row with too many cells
            return pd.read_csv(path, index_col=False, low_memory=False, **options)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except pd.errors.ParserWarning:
        raise InputError(f"{path}: the rows have more cells than the first line, which must be the header") from None
    except (OSError, ValueError) as error:
        raise InputError(f"can't read {path}: {' '.join(str(error).split())}") from None
