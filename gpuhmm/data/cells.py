"""A table's value cells, as numbers or as symbols."""

import numpy as np
import pandas as pd

from gpuhmm.errors import InputError

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "null", "NULL", "None", "#N/A", "<NA>", "-", ".", "?")
MAX_SYMBOLS = 4096


def numbers(cells: pd.Series, rows: np.ndarray) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_complex_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan)
    text = cells.astype("string").str.strip()
    text = text.mask(text.isin(MISSING))
    unread = np.flatnonzero(pd.to_numeric(text, errors="coerce").isna() & text.notna())
    if len(unread):
        raise InputError(
            f"row {rows[unread[0]]}: {text.iloc[unread[0]]!r} in column {cells.name!r} is not a number "
            "(for symbols, use the categorical family)"
        )
    return text.to_numpy(object, na_value=np.nan).astype(np.float64)


def symbol_text(symbol: object) -> str:
    """A symbol's one spelling, so that 1 in a config, 1.0 in an array and "1" in a file agree."""
    return str(int(symbol)) if isinstance(symbol, float | np.floating) and float(symbol).is_integer() else str(symbol)


def symbols(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's index among the sorted symbols. Only an empty cell is missing, since any text may be a symbol."""
    codes, distinct = pd.factorize(cells)
    if len(distinct) > MAX_SYMBOLS:
        raise InputError(
            f"column {cells.name!r} holds {len(distinct):,} different symbols; the limit is {MAX_SYMBOLS:,}"
        )
    spellings = [symbol_text(symbol) for symbol in distinct]
    places = {symbol: place for place, symbol in enumerate(sorted(set(spellings) - {""}))}
    return np.array([*(places.get(symbol, np.nan) for symbol in spellings), np.nan])[codes], list(places)
