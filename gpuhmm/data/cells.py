"""A table's cells, as numbers, symbols or names. Text is looked at once for each different value."""

import re
import unicodedata
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.options import plain, storable
from gpuhmm.data.threads import Distinct
from gpuhmm.errors import InputError

NO_SYMBOL = {"", "na", "n/a", "nan", "null", "#n/a", "<na>"}  # in a file; other marks may well be symbols
MISSING = NO_SYMBOL | {"none", "nil", "missing", "nat", "#na", "n.a.", "\\n", "-", "--", "–", "—", ".", "..", "?"}
MAX_SYMBOLS = 4096
SEEMS_A_NUMBER = re.compile(r"\W*\d|.*\s\d+[.,]\d")
NEGATIVE = re.compile(r"^\(([\d., ]+)\)$|^(\d[\d., ]*)-$|−")  # as accounts and typesetters write it
TOTAL = re.compile(r"(grand |sub)?totals?( .*)?|sum|average|mean")
NUMBER = r"[-+]?(((\d+|[1-9]\d{{0,2}}([{1} ']\d{{3}})+)([{0}]\d*)?|[{0}]\d+)(e[-+]?\d+)?|inf(inity)?)"
NUMBERS = {marks[0]: re.compile(NUMBER.format(*marks)) for marks in (".,", ",.")}  # by their decimal marks


def not_numeric(table: pd.DataFrame) -> list[Any]:
    return [name for name, kind in table.dtypes.items() if kind.kind not in "iuf"]


def are_symbols(table: pd.DataFrame) -> bool:
    """Whether the values are text. Most must look nothing like numbers, so that a stray word or a unit is refused."""
    if not not_numeric(table) or any(cells.notna().any() for _, cells in table.items() if cells.dtype.kind in "iuf"):
        return False
    columns = [cells for _, cells in table.items() if cells.dtype.kind not in "iufcMm"]
    words = [word for cells in columns for word in map(plain, cells.dropna().unique()[:10_000]) if word not in MISSING]
    return 2 * sum(bool(SEEMS_A_NUMBER.match(word) or NUMBERS["."].fullmatch(word)) for word in words) < len(words)


def numbers(table: pd.DataFrame, rows: np.ndarray, decimal: str | None, hint: str = ".") -> np.ndarray:
    """[row, column]. With no `decimal` mark it is the one that suits all the text; `hint` is the likelier."""
    if all(kind.kind in "biuf" for kind in table.dtypes):
        return table.to_numpy(np.float64, na_value=np.nan)
    texts = {name: _words(cells) for name, cells in table.items() if cells.dtype.kind not in "biuf"}
    decimal = decimal or _decimal_mark(
        {word for _, words in texts.values() for word in words if type(word) is str}, hint
    )
    values, fits = (
        np.empty(
            table.shape,
        ),
        NUMBERS[decimal].fullmatch,
    )
    for place, (name, cells) in enumerate(table.items()):
        if name not in texts:
            values[:, place] = cells.to_numpy(np.float64, na_value=np.nan)
            continue
        codes, words = texts[name]
        if wrong := [code for code, word in enumerate(words) if isinstance(word, str) and not fits(word)]:
            at = int(np.argmax(codes == wrong[0]))
            advice = "; for symbols, use the categorical family" * (2 * len(wrong) > len(words))
            raise InputError(f"row {rows[at]}: {str(cells.iloc[at])!r} in column {name!r} is not a number{advice}")
        values[:, place] = np.array([*(_number(word, decimal) for word in words), np.nan])[codes]
    return values


def _words(cells: pd.Series) -> tuple[np.ndarray, list[str | float]]:
    codes, distinct = pd.factorize(cells)
    words: list[Any] = [cell if isinstance(cell, Real) else NEGATIVE.sub(r"-\1\2", plain(cell)) for cell in distinct]
    return codes, [np.nan if word in MISSING else word for word in words]


def _number(word: str | float, decimal: str) -> float:
    return float(re.sub(rf"[^-+\w{decimal}]", "", word).replace(",", ".") if isinstance(word, str) else word)


def _decimal_mark(words: set[str], hint: str) -> str:
    point, comma = ({word for word in words if NUMBERS[mark].fullmatch(word)} for mark in ".,")
    if point != comma:
        return "." if len(point) > len(comma) else ","
    for word in sorted(word for word in point if ",."[hint == ","] in word):
        raise InputError(f"the mark in {word} may be for decimals or thousands; give the decimal one with --decimal")
    return hint


def symbol_text(symbol: object) -> str:
    """A symbol's one spelling, so that 1 in a config, 1.0 in an array and "1" in a file agree."""
    return storable(int(symbol) if isinstance(symbol, float | np.floating) and float(symbol).is_integer() else symbol)


def as_typed(cells: pd.Series, listed: Collection[str]) -> pd.Series:
    """A file's text less surrounding spaces, with the usual spellings of a missing value left out unless listed."""

    def tidy(text: str) -> str | None:
        name = text if text in listed or not text.strip() else name_text(text)
        if name in listed or name.isspace():
            return name
        return None if plain(name) in NO_SYMBOL else re.sub(r"^(-?\d{1,15})\.0$", r"\1", name)

    codes, distinct = pd.factorize(cells)
    return pd.Series(pd.Categorical([*map(tidy, distinct), None]).take(codes), cells.index, name=cells.name)


def symbols(table: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Each cell's index among the symbols, in natural order."""
    codes, distinct = pd.factorize(table.iloc[:, 0].array if table.shape[1] == 1 else table.to_numpy(object).ravel())
    check_symbols(len(distinct), f"column {table.columns[0]!r}")
    spellings = [symbol_text(symbol) for symbol in distinct]
    places = {symbol: place for place, symbol in enumerate(sorted(set(spellings) - {""}, key=natural))}
    values = np.array([*(places.get(symbol, np.nan) for symbol in spellings), np.nan])
    return values[codes].reshape(table.shape), list(places)


def check_symbols(count: int, holder: str) -> None:
    if count > MAX_SYMBOLS:
        raise InputError(f"{holder} holds {count:,} different symbols; the limit is {MAX_SYMBOLS:,}")


def labels(cells: pd.Series, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Names as typed, less surrounding spaces, and in natural order, so that the order of the rows doesn't matter."""
    if cells.hasnans:
        raise InputError(f"row {rows[cells.isna().argmax()]}: column {cells.name!r} is empty")
    distinct = Distinct(cells)
    typed = list(map(name_text, distinct.values.tolist()))
    forms = pd.Series([plain(name).strip(".,;") for name in typed])
    if forms.duplicated().any():  # "North." once or twice among many "north" is a slip
        counts = pd.Series(np.bincount(distinct.spread(np.arange(len(typed)))))
        usual = counts.groupby(forms).transform("idxmax")
        typed = [
            typed[other if counts[place] <= min(2, counts[other] / 10) else place] for place, other in usual.items()
        ]
    places = {name: place for place, name in enumerate(sorted(dict.fromkeys(typed), key=natural))}
    return distinct.spread(np.array([places[name] for name in typed], np.int32)), list(places)


def name_text(name: object) -> str:
    return unicodedata.normalize("NFC", symbol_text(name).strip())


def natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name
