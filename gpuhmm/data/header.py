"""Find a delimited file's separator, and its header below any title."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuhmm.data.cells import MISSING
from gpuhmm.data.options import UNNAMED, plain, value_names
from gpuhmm.errors import InputError

SEPARATORS = "\t;,| "
MOST_ABOVE = 30  # lines above the header
FIGURE = re.compile(r"[-+−(]?[.,]?\d[-+\d\s.,:/'eETZ)]*")  # a number or a date
Row = list[str]


class Layout(NamedTuple):
    separator: str
    above: int  # rows before the header, or before the data if there is none
    names: list[str]
    height: int = 1  # of the header: 0 if there is none, and 2 with a row of units


def find_layout(lines: Sequence[str], known: set[str]) -> Layout:
    """`known` are names that a header may hold, in `plain` form."""
    splits = {separator: _rows(lines, separator) for separator in SEPARATORS}
    words = any('" ' in line for line in lines[-1:]) or any(known & set(map(plain, row)) for row in splits[" "][:1])
    splitting = [mark for mark, rows in splits.items() if _separates(rows, mark != " " or words)]
    for separator in splitting:
        rows = splits[separator]
        if separator != "," and _has_row_names(rows, lines):
            return Layout(separator, 0, [UNNAMED, *rows[0]])
        if (place := _header_place(rows, known)) is not None:
            units, data = [*rows[place + 1 : place + 3], [], []][:2]
            over = [plain(unit) for unit, cell in zip(units, data, strict=False) if FIGURE.fullmatch(cell)]
            has_units = len(over) > 1 and not _has_figure(units) and not MISSING.issuperset(over)
            return Layout(separator, place, [rows[place][0] or UNNAMED, *rows[place][1:]], 1 + has_units)
    single = [row or [""] for row in _rows(lines, "\x1f")]
    numbers = [bool(re.fullmatch(r"[-+]?[\d. ]*\d(,\d+)?", row[0])) or plain(row[0]) in MISSING for row in single]
    if (place := _header_place(single, known)) is not None and (not splitting or all(numbers[place + 1 :])):
        return Layout("\x1f", place, single[place])
    separator, rows = (splitting[0], splits[splitting[0]]) if splitting else ("\x1f", single)
    first = next((place for place, row in enumerate(rows) if any(row)), 0)
    if rows and all(map(FIGURE.fullmatch, rows[first])) and any("." in cell for cell in rows[first]):
        return Layout(separator, first, value_names(len(rows[first])), height=0)
    advice = "add one, or if its names are numbers, give the first with --time"
    raise InputError(f"no header names all the columns; {advice}" if any(lines) else "it is empty")


def _rows(lines: Sequence[str], separator: str) -> list[Row]:
    """A quoted cell may hold line breaks."""
    try:
        rows = csv.reader((line.strip(" ") + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error:  # a long line that another separator splits
        return [[line] for line in lines]


def _separates(rows: list[Row], among_words: bool) -> bool:
    """Whether it splits most of the last rows. Spaces are common in text, so they may have to be among numbers."""
    last = [row for row in rows if any(row)]
    last = last[len(last) // 2 :]
    wide = [row for row in last if len(row) > 1 and (among_words or all(map(FIGURE.fullmatch, row)))]
    return 2 * len(wide) > len(last)


def _has_row_names(rows: list[Row], lines: Sequence[str]) -> bool:
    """As R writes them: quoted or counting from 1, with no cell in the header."""
    data = [row for row in rows[1:] if row]
    named = all(line[:1] in '"' for line in lines) or all(row[0] == str(place) for place, row in enumerate(data, 1))
    longer = {len(row) for row in data} == {len(rows[0]) + 1} and any(row[-1] for row in data)
    return named and longer and _has_figure(data[0]) and not _has_figure(rows[0])


def _header_place(rows: list[Row], known: set[str]) -> int | None:
    """The first row that names every column; or a later one above numbers, if it has known names or follows a gap."""
    found = None
    for place, row in enumerate(rows[:MOST_ABOVE]):
        below = [cells for cells in rows[place + 1 :] if any(cells)]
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
    used = {place for cells in data for place, cell in enumerate(cells) if cell}
    named = {place for place, cell in enumerate(row) if cell}
    if not named or not used <= named | {0}:
        return False
    if row == [str(place) for place in range(max(len(row), 2))] or not row[0]:  # pandas' default names, or an index
        return True
    return bool(known & set(map(plain, row))) or not (_has_figure(row) or set(map(plain, row)) <= MISSING)


def _has_figure(row: Row) -> bool:
    return any(map(FIGURE.fullmatch, row))
