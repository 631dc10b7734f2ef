"""Delimited text files."""

import warnings
from collections.abc import Callable
from contextlib import suppress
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
from gpuhmm.data.threads import any_starts_with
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
    if reading.wide and _starts_with_a_date(layout):  # which can be no series
        index = header[0] or index
    roles = reading.resolve([name for name in header if name], index)
    decimal = reading.decimal or ("," if layout.separator == ";" else ".")
    frame = _typed(partial(_table, path, layout, header, reading.encoding, decimal), roles, decimal)
    frame, rows = _without_blank_rows(frame, roles, first=layout.above + 1 + bool(layout.names))
    dataset = from_frame(frame, roles, rows, decimal_hint=decimal, resolved=True)
    notes = (
        [f"the header is on line {layout.above + 1}"] * bool(layout.above) if layout.names else ["there is no header"]
    )
    return replace(dataset, notes=(*notes, *dataset.notes))


def _starts_with_a_date(layout: Layout) -> bool:
    first = next(filter(any, layout.sample), [""])[0]
    return bool(FIGURE.fullmatch(first)) and not any(number.fullmatch(first) for number in cells.NUMBERS.values())


def _typed(table: Callable[[list[str]], pd.DataFrame], roles: Reading, decimal: str) -> pd.DataFrame:
    """`table` reads the file, keeping the columns that it is given as text."""
    text = [name for name in (roles.series, roles.sequence, *(roles.value if roles.symbolic else ())) if name]
    frame = table(text)
    if odd := list(set(roles.value).intersection(cells.not_numeric(frame)) - set(text)):
        # Read as text, or the parser's view of their other cells would be mixed with ours.
        frame = table(text := [*text, *(roles.value if decimal == "," else odd)])
    for name in set(text) & set(roles.value):
        frame[name] = cells.as_typed(frame[name], roles.symbols)
    return frame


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
    missing = {place: [""] if place in kept else COMMON_MISSING for place in range(len(header))}
    parse = partial(
        _parse,
        path,
        encoding,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        skiprows=layout.above + bool(layout.names),
        names=range(len(header)),
        decimal=decimal,
        # Options for each column make a table of thousands several times slower to read.
        dtype=dict.fromkeys(kept, TEXT) or None,
        na_values=missing if kept else COMMON_MISSING,
    )
    frame = parse(skipinitialspace=True) if layout.padded else _unless_padded(parse)
    for place in (place for place, name in enumerate(header) if place and not name and frame[place].notna().any()):
        raise InputError(f"column {place + 1} has values, but no name in the header")
    return frame.set_axis(header, axis=1)


def _unless_padded(parse: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """Skipping spaces after separators slows the parser by half, and matters only if some text starts with one."""
    with suppress(InputError, pd.errors.ParserError):  # a space before a quote mark can make too many cells
        frame = parse()
        if not any(any_starts_with(frame[name], " ") for name in cells.not_numeric(frame)):
            return frame
    return parse(skipinitialspace=True)


def _without_blank_rows(frame: pd.DataFrame, roles: Reading, first: int) -> tuple[pd.DataFrame, np.ndarray]:
    """An empty row is a missing observation only where a row's place is all that gives its time."""
    rows = np.arange(first, first + len(frame), dtype=np.int32 if first + len(frame) < 2**31 else np.int64)
    if not all(column.hasnans for _, column in frame.items()):
        return frame, rows
    filled = np.logical_or.reduce([column.notna().to_numpy() for _, column in frame.items()])
    kept = filled if roles.time or roles.series or roles.sequence else np.logical_or.accumulate(filled[::-1])[::-1]
    return frame[kept], rows[kept]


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
