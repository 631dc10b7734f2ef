"""A table's cells, as numbers, symbols or names. Text is looked at once for each different value."""

import re
import unicodedata
from collections.abc import Callable, Collection
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.decimals import NUMBERS, DecimalMark
from gpuhmm.data.options import plain, storable
from gpuhmm.data.threads import Distinct
from gpuhmm.errors import InputError

NO_SYMBOL = {"", "na", "n/a", "nan", "null", "#n/a", "<na>"}  # in a file; other marks may well be symbols
MISSING = NO_SYMBOL | {"none", "nil", "missing", "nat", "#na", "n.a.", "\\n", "-", "--", "–", "—", ".", "..", "?"}
MAX_SYMBOLS = 4096
SEEMS_A_NUMBER = re.compile(r"\W*\d|.*\s\d+[.,]\d")
NEGATIVE = re.compile(r"^\(([\d., ]+)\)$|^(\d[\d., ]*)-$|−")  # as accounts and typesetters write it
TOTAL = re.compile(r"(grand |sub)?totals?( .*)?|sum|average|mean")
SLIPS = 2  # times that a stray spelling may come


def not_numeric(table: pd.DataFrame) -> list[Any]:
    return [name for name, kind in table.dtypes.items() if kind.kind not in "iuf"]


def are_symbols(table: pd.DataFrame) -> bool:
    """Whether the values are text. Most must look nothing like numbers, so that a stray word or a unit is refused."""
    if not not_numeric(table) or any(cells.notna().any() for _, cells in table.items() if cells.dtype.kind in "iuf"):
        return False
    columns = [cells for _, cells in table.items() if cells.dtype.kind not in "iufcMm"]
    words = [word for cells in columns for word in map(plain, cells.dropna().unique()[:10_000]) if word not in MISSING]
    return 2 * sum(bool(SEEMS_A_NUMBER.match(word) or NUMBERS["."].fullmatch(word)) for word in words) < len(words)


def numbers(table: pd.DataFrame, rows: np.ndarray, mark: DecimalMark) -> np.ndarray:
    """The table's cells as floats, [row, column]. Text that is not a number is refused."""
    if all(kind.kind in "biuf" for kind in table.dtypes):
        return table.to_numpy(np.float64, na_value=np.nan)
    texts = {name: _words(cells) for name, cells in table.items() if cells.dtype.kind not in "biuf"}
    decimal = mark.of({word for _, words in texts.values() for word in words if type(word) is str})
    values = np.empty(table.shape)
    fits = NUMBERS[decimal].fullmatch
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


def symbol_text(symbol: object) -> str:
    """A symbol's one spelling, so that 1 in a config, 1.0 in an array and "1" in a file agree."""
    return storable(int(symbol) if isinstance(symbol, float | np.floating) and float(symbol).is_integer() else symbol)


def as_typed(cells: pd.Series, listed: Collection[str]) -> pd.Series:
    """A file's text less surrounding spaces, with the usual spellings of a missing value left out unless listed."""
    truths = {name.lower(): name for name in listed if name.lower() in ("true", "false")}  # spreadsheets write TRUE

    def tidy(text: str) -> str | None:
        name = text if text in listed or not text.strip() else name_text(text)
        if name in listed or name.isspace():
            return name
        name = truths.get(name.lower(), name)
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


def labels(cells: pd.Series, rows: np.ndarray, known: Collection[str] = ()) -> tuple[np.ndarray, list[str]]:
    """Names as typed, less surrounding spaces, and in natural order, so that the order of the rows doesn't matter."""
    if cells.hasnans:
        raise InputError(f"row {rows[cells.isna().argmax()]}: column {cells.name!r} is empty")
    distinct = Distinct(cells)
    typed = list(map(name_text, distinct.values.tolist()))
    typed = without_slips(typed, lambda: np.bincount(distinct.spread(np.arange(len(distinct.values)))), known)
    places = {name: place for place, name in enumerate(sorted(dict.fromkeys(typed), key=natural))}
    return distinct.spread(np.array([places[name] for name in typed], np.int32)), list(places)


def without_slips(names: list[str], count: Callable[[], np.ndarray], known: Collection[str]) -> list[str]:
    """Each name in its usual spelling. "North." once or twice is a slip for "north", if that is common or `known`.

    `count` gives how often each name comes, which takes time and is seldom needed.
    """
    known = set(known)
    forms = pd.Series(list(map(loosely, names)))
    meant = {loosely(name): name for name in known - set(names)} if known - set(names) and set(names) - known else {}
    if not (forms.duplicated().any() or forms.isin(meant).any()):
        return names
    counts = pd.Series(count())
    usual = counts.groupby(forms).transform("idxmax")
    meant |= {form: name for form, name in zip(forms, names, strict=True) if name in known}
    found = []
    for place, name in enumerate(names):
        if name not in known and counts[place] <= SLIPS:
            rare = 10 * counts[place] <= counts[usual[place]]
            name = meant.get(forms[place], names[usual[place]] if rare else name)
        found.append(name)
    return found


def loosely(name: str) -> str:
    return plain(name).strip(".,;") or name


def name_text(name: object) -> str:
    return unicodedata.normalize("NFC", symbol_text(name).strip())


def natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name
