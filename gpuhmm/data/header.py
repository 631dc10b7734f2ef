"""Find a delimited file's separator, and its header below any title."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuhmm.data.cells import MISSING
from gpuhmm.data.options import plain
from gpuhmm.errors import InputError

SEPARATORS = "\t;,| "
MOST_ABOVE = 30  # lines above the header
FIGURE = re.compile(r"[-+−(]?[.,]?\d[-+\d\s.,:/'eETZ)]*")  # a number or a date
Row = list[str]


class Layout(NamedTuple):
    separator: str
    above: int  # lines before the header, or before the data if there is none
    names: list[str] | None
    sample: list[Row]  # of the data
    padded: bool = False  # whether the sample has spaces after separators


def find_layout(lines: Sequence[str], known: set[str]) -> Layout:
    """`known` are names that a header may hold, in `plain` form."""
    layout = _layout(lines, known)
    return layout._replace(
        padded=any(f"{layout.separator} " in layout.separator + line for line in lines[layout.above :])
    )


def _layout(lines: Sequence[str], known: set[str]) -> Layout:
    splits = {separator: [_cells(line, separator) for line in lines] for separator in SEPARATORS}
    splitting = [separator for separator, rows in splits.items() if _separates(rows, separator)]
    for separator in splitting:
        rows = splits[separator]
        if (place := _header_place(rows, known)) is not None:
            return Layout(separator, place, rows[place], rows[place + 1 :])
    single = [[line.strip().strip('"')] for line in lines]
    if (place := _header_place(single, known)) is not None and (not splitting or _decimal_commas(single[place + 1 :])):
        return Layout("\x1f", place, single[place], single[place + 1 :])
    separator, rows = (splitting[0], splits[splitting[0]]) if splitting else ("\x1f", single)
    first = next((place for place, row in enumerate(rows) if any(row)), 0)
    if rows and all(map(FIGURE.fullmatch, rows[first])) and any("." in cell for cell in rows[first]):
        return Layout(separator, first, None, rows[first:])
    raise InputError(
        "no header names all the columns; add one, or if its names are numbers, give the first with --time"
        if any(lines)
        else "it is empty"
    )


def _cells(line: str, separator: str) -> Row:
    """A line at a time, so that a row's place is its line's."""
    try:
        return [
            cell.strip() for cell in next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
        ]
    except csv.Error:  # a long line that another separator splits
        return [line]


def _separates(rows: list[Row], separator: str) -> bool:
    """Whether it splits most of the last rows. Spaces do so only among numbers, as they are common in text."""
    last = [row for row in rows if any(row)]
    last = last[len(last) // 2 :]
    wide = [row for row in last if len(row) > 1 and (separator != " " or all(map(FIGURE.fullmatch, row)))]
    return 2 * len(wide) > len(last)


def _decimal_commas(rows: list[Row]) -> bool:
    return all(re.fullmatch(r"[-+]?[\d. ]*\d(,\d+)?", cell) or plain(cell) in MISSING for [cell] in rows)


def _header_place(rows: list[Row], known: set[str]) -> int | None:
    """The first row that names every column; or a later one above numbers, if it has known names or follows a gap."""
    found = None
    for place, row in enumerate(rows[:MOST_ABOVE]):
        below = [own for own in rows[place + 1 :] if any(own)]
        if _could_be_header(row, below[len(below) // 2 :], known):
            heads_numbers = bool(below) and _has_figure(below[0]) and not _has_figure(row)
            if found is None or (heads_numbers and (not any(rows[place - 1]) or known & set(map(plain, row)))):
                found = place
            if known & set(map(plain, row)) and not _has_figure(row):
                break
        elif row and FIGURE.fullmatch(row[0]):
            break
    return found


def _could_be_header(row: Row, data: list[Row], known: set[str]) -> bool:
    """The first column may go unnamed, as pandas and R leave an index."""
    used = {place for own in data for place, cell in enumerate(own) if cell}
    named = {place for place, cell in enumerate(row) if cell}
    if not named or not used <= named | {0}:
        return False
    if row == [str(place) for place in range(max(len(row), 2))] or not row[0]:  # pandas' default names, or an index
        return True
    return bool(known & set(map(plain, row))) or not (_has_figure(row) or set(map(plain, row)) <= MISSING)


def _has_figure(row: Row) -> bool:
    return any(map(FIGURE.fullmatch, row))
