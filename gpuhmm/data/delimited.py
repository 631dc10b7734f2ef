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
from gpuhmm.data.decimals import DecimalMark
from gpuhmm.data.header import Layout, find_layout
from gpuhmm.data.options import UNNAMED, Reading, is_named, plain
from gpuhmm.data.roles import OWNER, resolve
from gpuhmm.data.tables import from_frame, rows_above_footer
from gpuhmm.errors import InputError

SAMPLED_LINES = 200
SAMPLED_CHARACTERS = 500_000  # which cuts a very wide table's sample, though not below ten lines
TEXT = "large_string[pyarrow]"  # str is twice as slow to read, and as a category pandas 3.1 would turn 007 into 7
COMMON_MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A")  # the parser's own; `cells` has all


def first_lines(path: Path, encoding: str) -> list[str]:
    options = {"sep": "\x1f", "names": ["line"], "quoting": 3, "dtype": object, "nrows": SAMPLED_LINES}
    lines = _parse(path, encoding, **options)["line"].fillna("")
    return list(lines[(lines.map(len).cumsum() < SAMPLED_CHARACTERS) | (lines.index < 10)])


def read_delimited(path: Path, reading: Reading) -> Dataset:
    layout = find_layout(first_lines(path, reading.encoding), reading.names())
    mark = DecimalMark(reading.decimal, layout.separator, reading.fitted)
    table = partial(_table, path, layout, reading.encoding, mark.likelier)
    owners = {"series", "sequence", *(plain(name) for name in (reading.series, reading.sequence) if name is not None)}
    text = {name for name in layout.names if plain(name) in owners or OWNER.fullmatch(plain(name))}
    if (size := rows_above_footer(frame := table(text, None))) < len(frame):
        frame = table(text, size)
    filled = frame.notna().any(axis=1).to_numpy() if all(cells.hasnans for _, cells in frame.items()) else None
    roles, clock = resolve(frame if filled is None else frame[filled], reading, UNNAMED if UNNAMED in frame else None)
    values, kinds = {*roles.value, *roles.covariate} - set(clock), roles.symbolic_columns or {}
    coded = ["*"] if roles.symbolic else [name for name, symbolic in kinds.items() if symbolic]
    odd = {*values.intersection(cells.not_numeric(frame)), *roles.known} | {
        name for name in roles.value if coded and is_named(name, coded)
    }
    odd |= {name for name in roles.covariate if plain(name) in reading.fitted_levels}
    commas = odd and (mark.likelier == "," or any(frame[name].astype(TEXT).str.contains(",").any() for name in odd))
    # Read as text, or the parser's view of these columns' other cells would be mixed with ours.
    if more := {*(values if commas else odd), *filter(None, [roles.series])} - text:
        frame = table(text := text | more, size)
    for name in values & text:
        frame[name] = cells.as_typed(frame[name], roles.fitted_levels.get(plain(name), roles.symbols))
    first = layout.above + 1 + layout.height
    rows = np.arange(first, first + size, dtype=np.int32 if first + size < 2**31 else np.int64)
    if filled is not None:  # an empty row is a missing observation only where a row's place is all that gives its time
        kept = filled if clock or roles.series or roles.sequence else np.logical_or.accumulate(filled[::-1])[::-1]
        frame, rows = frame[kept], rows[kept]
    dataset = from_frame(frame, roles, clock, rows, mark)
    note = f"the header is on line {layout.above + 1}" if layout.height else "there is no header"
    return replace(dataset, notes=(note, *dataset.notes)) if layout.above or not layout.height else dataset


def _table(path: Path, layout: Layout, encoding: str, decimal: str, text: set[str], size: int | None) -> pd.DataFrame:
    """The first `size` rows, with these columns kept as text."""
    places, separator = range(len(layout.names)), r"\s+" if layout.separator == " " else layout.separator
    options = {"sep": separator, "skiprows": layout.above + layout.height, "names": places, "na_values": COMMON_MISSING}
    # Options for each column make a table of thousands several times slower to read.
    if kept := {place: TEXT for place in places if layout.names[place] in text}:
        options |= {"dtype": kept, "na_values": {place: [""] if place in kept else COMMON_MISSING for place in places}}
    frame = _unless_padded(partial(_parse, path, encoding, nrows=size, decimal=decimal, **options))
    blank = [place for place in places if layout.names[place] in ("", UNNAMED) and frame[place].isna().all()]
    for place in (place for place in places if not layout.names[place] and place not in blank):
        raise InputError(f"column {place + 1} has values, but no name in the header")
    return frame.drop(columns=blank).rename(columns=dict(enumerate(layout.names)))


def _unless_padded(parse: Callable[..., pd.DataFrame]) -> pd.DataFrame:
    """Skipping spaces after separators slows the parser by half, and matters only if some text starts with one."""
    with suppress(InputError, pd.errors.ParserError):  # a space before a quote mark can make too many cells
        frame = parse()
        if not any(frame[name].astype(TEXT).str.startswith(" ").any() for name in cells.not_numeric(frame)):
            return frame
    return parse(skipinitialspace=True)


def _parse(path: Path, encoding: str, **options: Any) -> pd.DataFrame:
    options |= {"header": None, "index_col": False, "keep_default_na": False, "skip_blank_lines": False}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)  # a row with too many cells
            return pd.read_csv(path, encoding=encoding, **options)
    except pd.errors.ParserWarning:
        raise InputError("the rows have more cells than the header") from None
