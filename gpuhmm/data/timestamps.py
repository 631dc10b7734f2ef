"""A time column, as numbers or as dates."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow

from gpuhmm.data.cells import NUMBERS, name_text, numbers
from gpuhmm.data.options import ORDERS, Reading, plain
from gpuhmm.data.threads import Distinct
from gpuhmm.errors import InputError

TICK = "datetime64[us]"
DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d{2})\b"
OFFSET = r"(?<=\d)\s?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(rf"\d{{4}}([-/ ]?[QWM]|[-/]|\.\d+\.)\d|\d\d?[-/.]\d+[-/.]\d|\d\d?/\d{{4}}|[-\d ]*{MONTH}\W*\d", re.I)
# Dates as digits alone: the format, and the least and greatest number.
PACKED = [("%Y%m%d" + "%H%M%S"[:size], 19 * 10 ** (6 + size), 21 * 10 ** (6 + size)) for size in (2, 4, 6)]
PACKED += [("%Y%m%d", 16e6, 22e6), ("%Y%m", 16e4, 22e4), ("%y%m%d", 100, 1e6), ("%G%V", 16e4, 22e4)]
EXCEL_1970 = 25_569  # as a spreadsheet's number of days
LAST_YEAR = 2045  # that two digits can stand for


def as_numbers(timestamps: np.ndarray) -> np.ndarray:
    """Dates as microseconds. The result is always read-only and contiguous, so that its loops are compiled once."""
    ticks = np.ascontiguousarray(timestamps).view(np.int64 if timestamps.dtype.kind in "Mm" else timestamps.dtype)
    ticks.flags.writeable = False
    return ticks


def from_columns(table: pd.DataFrame, rows: np.ndarray, reading: Reading, hint: str) -> np.ndarray:
    """The first column, completed by any others, which are named for finer parts of a time, such as `month`."""
    cells, clock = table.iloc[:, 0], []
    for name in table.columns[1:]:
        if (part := plain(name)) in ("hour", "minute", "second"):
            amounts = numbers(table[[name]], rows, reading.decimal, hint)[:, 0]
            clock.append(pd.to_timedelta(_numbers(amounts, table[name], rows), part).to_numpy("timedelta64[us]"))
        else:
            text = table[name].map(name_text).str.lstrip("QW").str.zfill(1 if part == "quarter" else 2)
            joint = {"quarter": "Q", "week": "-W", "time": " "}.get(part, "-")
            cells = (cells.map(name_text).str.removesuffix(" 00:00:00") + joint + text).rename(cells.name)
    timestamps = _parse(cells, rows, reading.date_format, reading.decimal, hint)
    return sum(clock, timestamps) if timestamps.dtype.kind == "M" else timestamps  # whose repeats will be refused


def _parse(cells: pd.Series, rows: np.ndarray, date_format: str | None, decimal: str | None, hint: str) -> np.ndarray:
    if cells.hasnans:
        raise InputError(f"row {rows[cells.isna().argmax()]}: time column {cells.name!r} is empty")
    if cells.dtype.kind in "iuf" and not date_format:
        return _numbers(cells.to_numpy(), cells, rows)
    found = Distinct(cells)
    distinct = pd.Series(np.asarray(found.values) if cells.dtype == "category" else found.values)
    distinct = pyarrow.array(distinct).to_pandas() if isinstance(distinct.dtype, pd.ArrowDtype) else distinct
    distinct = distinct.dt.to_timestamp() if isinstance(distinct.dtype, pd.PeriodDtype) else distinct
    if distinct.dtype.kind == "m":
        return found.spread(distinct.dt.total_seconds().to_numpy())
    if distinct.dtype.kind != "M":
        text = distinct.map(name_text).astype(object)
        if date_format in (None, *ORDERS) and any(form.fullmatch(text[0]) for form in NUMBERS.values()):
            return _numbers(numbers(cells.to_frame(), rows, decimal, hint)[:, 0], cells, rows)
        distinct = _dates(text, date_format, str(cells.name))
    if distinct.hasnans:
        at, like = found.spread(distinct.isna().to_numpy()).argmax(), date_format or "the others"
        advice = f"is no number, nor a date like {like}; --date-format takes a format such as %d.%m.%Y"
        raise InputError(f"row {rows[at]}: {str(cells.iloc[at])!r} in time column {cells.name!r} {advice}")
    dates = _on_one_clock(distinct.dt.tz_localize(None), distinct.dt.tz_convert(None)) if distinct.dt.tz else distinct
    return found.spread(dates.to_numpy(TICK))


def _numbers(timestamps: np.ndarray, cells: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Whole numbers as integers; and as dates where they are spelled like 20240131, 202401 or 202452, and roll over."""
    if timestamps.dtype.kind == "f":
        if len(wrong := np.flatnonzero(~(np.abs(timestamps) < 9e18))):
            raise InputError(f"row {rows[wrong[0]]}: time column {cells.name!r} is empty, or too large")
        if (timestamps != np.rint(timestamps)).any():
            return timestamps.astype(np.float64, copy=False)
    timestamps = timestamps.astype(np.int64, copy=False)
    first, last = timestamps.min(), timestamps.max()
    if plain(cells.name) == "year" and 0 <= first <= last < 100:
        years = _with_centuries(timestamps)
        return years if np.ptp(years) + 10 < last - first else timestamps
    for form in (form for form, least, most in PACKED if least < first and max(least, 10_100) < last < most):
        if first // 100 != last // 100 and not _spelled(pd.Series([first, last, *timestamps[:99]]), form).hasnans:
            found = Distinct(pd.Series(timestamps, copy=False))
            if not (dates := _spelled(pd.Series(found.values), form)).hasnans:
                return found.spread(dates.to_numpy(TICK))
    excel = plain(cells.name) == "date" and EXCEL_1970 <= first <= last < 60_000
    return (timestamps - EXCEL_1970).astype("datetime64[D]").astype(TICK) if excel else timestamps


def _with_centuries(years: np.ndarray) -> np.ndarray:
    """Two-digit years as the shortest stretch that they can be, ending by LAST_YEAR."""
    seen = np.unique(years % 100)
    last = LAST_YEAR - (LAST_YEAR - seen[np.diff(seen, append=seen[0] + 100).argmax()]) % 100
    return last - (last - years) % 100


def _dates(text: pd.Series, date_format: str | None, column: str) -> pd.Series:
    """NaT where a cell isn't one."""
    if date_format and date_format not in ORDERS:
        return _spelled(text, date_format)
    if re.match(DAY_AND_MONTH, text[0]):
        parts = text.str.extract(DAY_AND_MONTH)
        day_first = date_format == "day-first" if date_format else _is_day_first(parts.dropna(), text[0], column)
        possible = parts[2 if day_first else 0].astype(float) <= 12  # or the parser would swap them
        return _convert(text.where(possible), format="mixed", dayfirst=day_first)
    if text.str.fullmatch(r"\d{4}-?W\d\d").all():
        return _spelled(text.str.replace("-", ""), "%GW%V")
    if text.str.fullmatch(r"\d{4}[- ]?Q[1-4]").all():
        return pd.Series(pd.PeriodIndex(text.str.replace(" ", ""), freq="Q").to_timestamp())
    if not (dates := _convert(text, format="ISO8601")).hasnans:
        return dates
    # With no year the parser would guess one, and `dayfirst` would put the day before the month even after a year.
    whole = text.str.contains(r"[A-Za-z].*\d{4}|\d{4}.*[A-Za-z]|^\d\d?[- ][A-Za-z]+[- ]\d\d\b|^\d\d?/\d{4}$")
    return _convert(text.where(whole | dates.notna()), format="mixed", dayfirst=bool(re.match(r"\d\d?\D", text[0])))


def _spelled(text: pd.Series, form: str) -> pd.Series:
    """A week with no day starts on its Monday."""
    text = text.astype(str).str.zfill(len(form) if re.fullmatch("(%[dmy])+", form) else 0)  # numbers lose their zeros
    if re.search("%[VWU]", form) and not re.search("%[uwaA]", form):
        text, form = text + " 1", form + " %u"
    return _in_utc(text, "%y" in form, format=form)


def _is_day_first(parts: pd.DataFrame, example: str, column: str) -> bool:
    first, second = parts[0].astype(int), parts[2].astype(int)
    mark, short_year = parts[1].iloc[0], len(parts[3].iloc[0]) == 2
    if not (mark == "-" and short_year) and (mark == "." or max(first.max(), second.max()) > 12):
        return bool(second.max() <= 12 or (first > 12).sum() > (second > 12).sum())
    advice = "give --date-format day-first, or month-first"
    raise InputError(f"in column {column!r}, {example} may have the day or the month first; {advice}")


def _convert(text: pd.Series, **options: object) -> pd.Series:
    short = not re.search(r"\d{4}", re.sub(r"\d\d?:.*[-+.]\d+", "", str(text[0])))
    if (dates := _in_utc(text, short, **options)).hasnans or ":" not in text[0] or not re.search(OFFSET, text[0]):
        return dates
    return _on_one_clock(_in_utc(text.str.replace(OFFSET, "", regex=True), short, **options), dates)


def _in_utc(text: pd.Series, short_years: bool, **options: object) -> pd.Series:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        dates = pd.to_datetime(text, errors="coerce", utc=True, **options).dt.tz_localize(None)
    if not short_years or dates.hasnans:
        return dates
    if dates.dt.year.nunique() == 100:
        raise InputError("the years have two digits and span a century or more; write them with four")
    shifts = _with_centuries(dates.dt.year.to_numpy()) - dates.dt.year
    return dates.groupby(shifts).transform(lambda group: group + pd.DateOffset(years=int(group.name)))


def _on_one_clock(local: pd.Series, universal: pd.Series) -> pd.Series:
    """UTC, unless the stamps keep one time of day across a change to or from summer time."""
    return local if (local - local.dt.normalize()).nunique(dropna=False) == 1 else universal
