"""Delimited text files."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data import cells
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.header import FIGURE, Layout, find_layout
from gpuhmm.data.options import Reading
from gpuhmm.data.tables import from_frame
from gpuhmm.errors import InputError

SAMPLED_LINES = 200
SAMPLED_CHARACTERS = 500_000  # which cuts a very wide table's sample, though not below ten lines
TEXT = "large_string[pyarrow]"  # str is twice as slow to read, and as a category pandas 3.1 would turn 007 into 7
INDEX = "(unnamed)"
COMMON_MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A")  # the parser's own; `cells` has all


def first_lines(path: Path, encoding: str) -> list[str]:
    options = {"sep": "\x1f", "names": ["line"], "quoting": 3, "dtype": object, "nrows": SAMPLED_LINES}
    lines = _parse(path, encoding, **options)["line"].fillna("")
    return list(lines[(lines.map(len).cumsum() < SAMPLED_CHARACTERS) | (lines.index < 10)])


def read_delimited(path: Path, reading: Reading) -> Dataset:
    layout = find_layout(first_lines(path, reading.encoding), reading.names())
    header, index = _header(layout)
    first = next(filter(any, layout.sample), [""])[0]
    if (
        reading.wide
        and FIGURE.fullmatch(first)
        and not any(number.fullmatch(first) for number in cells.NUMBERS.values())
    ):
        index = header[0] or index  # dates can be no series
    roles = reading.resolve([name for name in header if name], index)
    labels = [name for name in (roles.series, roles.sequence) if name]
    text = [*labels, *(roles.value if reading.symbolic else ())]
    decimal = reading.decimal or ("," if layout.separator == ";" else ".")
    table = partial(_table, path, layout, header, reading.encoding, decimal)
    frame = table(text)
    if odd := [name for name in roles.value if name not in text and not _is_numeric(frame[name])]:
        # Read as text, or the parser's view of their other cells would be mixed with ours.
        frame = table([*text, *(odd := list(roles.value) if decimal == "," else odd)])
    for name in [*odd, *(name for name in roles.value if name in text)]:
        frame[name] = cells.as_typed(frame[name], reading.symbols)
    frame, rows = _without_blank_rows(frame, roles, first=layout.above + 1 + bool(layout.names))
    dataset = from_frame(frame, roles, rows, decimal_hint=decimal, resolved=True)
    notes = (
        [f"the header is on line {layout.above + 1}"] * bool(layout.above) if layout.names else ["there is no header"]
    )
    return replace(dataset, notes=(*notes, *dataset.notes))


def _header(layout: Layout) -> tuple[list[str], str | None]:
    """The names, and the first column's if it has none and is more than a count of the rows."""
    if layout.names is None:
        width = len(layout.sample[0])
        return ["value"] if width == 1 else [f"value_{place}" for place in range(width)], None
    firsts = [row[0] for row in layout.sample if any(row)]
    counting = any(firsts == list(map(str, range(start, start + len(firsts)))) for start in (0, 1))
    if layout.names[0] or counting or not any(firsts):
        return layout.names, None
    return [INDEX, *layout.names[1:]], INDEX


def _table(path: Path, layout: Layout, header: list[str], encoding: str, decimal: str, text: list[str]) -> pd.DataFrame:
    kept = set(np.flatnonzero(np.isin(header, text)).tolist())
    frame = _parse(
        path,
        encoding,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        skiprows=layout.above + bool(layout.names),
        names=range(len(header)),
        decimal=decimal,
        dtype=dict.fromkeys(kept, TEXT),
        na_values={place: [""] if place in kept else COMMON_MISSING for place in range(len(header))},
        skipinitialspace=True,
    )
    for place in (place for place, name in enumerate(header) if place and not name and frame[place].notna().any()):
        raise InputError(f"column {place + 1} has values, but no name in the header")
    return frame.set_axis(header, axis=1)


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _without_blank_rows(frame: pd.DataFrame, roles: Reading, first: int) -> tuple[pd.DataFrame, np.ndarray]:
    """An empty row is a missing observation only where a row's place is all that gives its time."""
    if not all(column.hasnans for _, column in frame.items()):
        return frame, np.arange(first, first + len(frame))
    filled = np.logical_or.reduce([column.notna().to_numpy() for _, column in frame.items()])
    kept = filled if roles.time or roles.series or roles.sequence else np.logical_or.accumulate(filled[::-1])[::-1]
    return frame[kept], np.flatnonzero(kept) + first


def _parse(path: Path, encoding: str, **options: Any) -> pd.DataFrame:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)  # a row with too many cells
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                path,
                encoding=encoding,
                header=None,
                index_col=False,
                keep_default_na=False,
                skip_blank_lines=False,
                **options,
            )
    except pd.errors.ParserWarning:
        raise InputError("the rows have more cells than the header") from None
