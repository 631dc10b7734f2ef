"""A time column, as numbers or as dates."""

import re
import warnings

import numpy as np
import pandas as pd

from gpuhmm.data import cells as cell_readers
from gpuhmm.data.threads import Distinct
from gpuhmm.errors import InputError

TICK = "datetime64[us]"
ORDERS = ("day-first", "month-first")
DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d{2})\b"
OFFSET = r"(?<=\d)\s?(Z|UTC|[-+]\d\d(:?\d\d)?)$"


def as_numbers(stamps: np.ndarray) -> np.ndarray:
    """Dates as microseconds. The result is always read-only and contiguous, so that its loops are compiled once."""
    own = stamps.view(np.int64) if stamps.dtype.kind in "Mm" else stamps
    numbers = np.ascontiguousarray(own).view()
    numbers.flags.writeable = False
    return numbers


def parse(cells: pd.Series, rows: np.ndarray, date_format: str | None, decimal: str | None, hint: str) -> np.ndarray:
    if cells.dtype.kind in "iuf" and not cells.hasnans and not date_format:
        return _numbers(cells.to_numpy(), cells, rows)
    if cells.hasnans:
        raise InputError(f"row {rows[cells.isna().argmax()]}: time column {cells.name!r} is empty")
    found = Distinct(cells)
    distinct = found.values
    distinct = pd.Series(
        distinct.astype(distinct.categories.dtype) if isinstance(distinct, pd.CategoricalIndex) else distinct
    )
    if isinstance(distinct.dtype, pd.PeriodDtype):
        distinct = distinct.dt.to_timestamp()
    if distinct.dtype.kind == "m":
        return found.spread(distinct.dt.total_seconds().to_numpy())
    if distinct.dtype.kind != "M":
        text = distinct.map(cell_readers.name_text).astype(object)
        if date_format in (None, *ORDERS) and any(
            number.fullmatch(text[0]) for number in cell_readers.NUMBERS.values()
        ):
            return _numbers(cell_readers.numbers(cells.to_frame(), rows, decimal, hint)[:, 0], cells, rows)
        distinct = _dates(text, date_format, str(cells.name))
    if distinct.hasnans:
        at = int(np.argmax(found.spread(distinct.isna().to_numpy())))
        advice = (
            f"isn't in the format {date_format}"
            if date_format
            else "is no number, nor a date like the others; --date-format takes a format such as %d.%m.%Y"
        )
        raise InputError(f"row {rows[at]}: {str(cells.iloc[at])!r} in time column {cells.name!r} {advice}")
    if distinct.dt.tz is not None:
        distinct = _on_one_clock(distinct.dt.tz_localize(None), distinct.dt.tz_convert(None))
    return found.spread(distinct.to_numpy(TICK))


def _numbers(stamps: np.ndarray, cells: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Whole numbers as integers; and as dates where they are spelled like 20240131, 202401 or 202452, and roll over."""
    if stamps.dtype.kind == "f":
        if len(wrong := np.flatnonzero(~(np.abs(stamps) < 9e18))):
            raise InputError(f"row {rows[wrong[0]]}: time column {cells.name!r} is empty, or too large")
        if (stamps != np.rint(stamps)).any():
            return stamps.astype(np.float64, copy=False)
    stamps = stamps.astype(np.int64, copy=False)
    first, last = stamps.min(), stamps.max()
    for form, year in (("%Y%m%d", 10_000), ("%Y%m", 100), ("%G%V", 100)):
        if 1600 * year < first and last < 2200 * year and first // 100 != last // 100:
            found = Distinct(pd.Series(stamps, copy=False))
            if not (dates := _spelled(pd.Series(found.values).astype(str), form)).hasnans:
                return found.spread(dates.to_numpy(TICK))
    return stamps


def _dates(text: pd.Series, date_format: str | None, column: str) -> pd.Series:
    """NaT where a cell isn't one."""
    if date_format and date_format not in ORDERS:
        if "%" not in date_format:
            raise InputError(
                f"date_format must be day-first, month-first or a format such as %d.%m.%Y, not {date_format!r}"
            )
        return _spelled(text, date_format)
    if not (parts := text.head(1).str.extract(DAY_AND_MONTH)).isna().all(axis=None):
        parts = text.str.extract(DAY_AND_MONTH)
        day_first = date_format == "day-first" if date_format else _is_day_first(parts.dropna(), text[0], column)
        possible = parts[2 if day_first else 0].astype(float) <= 12  # or the parser would swap them
        return _convert(text.where(possible), format="mixed", dayfirst=day_first)
    if text.str.fullmatch(r"\d{4}-?W\d\d").all():
        return _spelled(text.str.replace("-", ""), "%GW%V")
    if text.str.fullmatch(r"\d{4}[- ]?Q[1-4]").all():
        return pd.Series(pd.PeriodIndex(text.str.replace(" ", ""), freq="Q").to_timestamp())
    if not (dates := _convert(text, format="ISO8601")).isna().all():
        return dates
    whole = text.str.contains(r"[A-Za-z]") & text.str.contains(
        r"\d{4}|^\d{1,2}[- ][A-Za-z]+[- ]\d\d\b"
    )  # else it guesses the year
    return _convert(text.where(whole), format="mixed", dayfirst=text[0][:1].isdigit())


def _spelled(text: pd.Series, form: str) -> pd.Series:
    """A week with no day starts on its Monday."""
    if re.search("%[VWU]", form) and not re.search("%[uwaA]", form):
        text, form = text + " 1", form + " %u"
    return pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_localize(None)


def _is_day_first(parts: pd.DataFrame, example: str, column: str) -> bool:
    first, second = parts[0].astype(int), parts[2].astype(int)
    mark, short_year = parts[1].iloc[0], len(parts[3].iloc[0]) == 2
    if not (mark == "-" and short_year) and (mark == "." or max(first.max(), second.max()) > 12):
        return bool(second.max() <= 12 or (first > 12).sum() > (second > 12).sum())
    raise InputError(
        f"in column {column!r}, {example} may have the day or the month first; "
        "give --date-format day-first, or month-first"
    )


def _convert(text: pd.Series, **options: object) -> pd.Series:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        universal = pd.to_datetime(text, errors="coerce", utc=True, **options).dt.tz_localize(None)
        if ":" not in str(text[0]) or universal.hasnans:
            return universal
        local = text.str.replace(OFFSET, "", regex=True) if pd.Timestamp(text[0]).tz else None
        return (
            universal
            if local is None
            else _on_one_clock(
                pd.to_datetime(local, errors="coerce", utc=True, **options).dt.tz_localize(None), universal
            )
        )


def _on_one_clock(local: pd.Series, universal: pd.Series) -> pd.Series:
    """UTC, unless the stamps keep one time of day across a change to or from summer time."""
    return local if (local - local.dt.normalize()).nunique(dropna=False) == 1 else universal
