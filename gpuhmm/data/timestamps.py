"""A time column, as numbers or as dates."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow

from gpuhmm.data.cells import name_text, numbers
from gpuhmm.data.conventions import CONVERTED, DATES, LOCAL, PLAIN_NUMBERS, SHORT_YEARS, UNZONED, UTC, Conventions
from gpuhmm.data.decimals import NUMBERS, DecimalMark
from gpuhmm.data.digits import TICK, from_digits, in_utc, last_year_after, spelled
from gpuhmm.data.options import ORDERS, Reading, plain
from gpuhmm.data.threads import Distinct
from gpuhmm.errors import InputError

DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d{2})\b"
OFFSET = r"(?<=\d)\s?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(rf"\d{{4}}([-/ ]?[QWM]|[-/]|\.\d+\.)\d|\d\d?[-/.]\d+[-/.]\d|\d\d?/\d{{4}}|[-\d ]*{MONTH}\W*\d", re.I)


def as_numbers(timestamps: np.ndarray) -> np.ndarray:
    """Dates as microseconds. The result is always read-only and contiguous, so that its loops are compiled once."""
    ticks = np.ascontiguousarray(timestamps).view(np.int64 if timestamps.dtype.kind in "Mm" else timestamps.dtype)
    ticks.flags.writeable = False
    return ticks


class TimeReader:
    """Reads one table's times, and notes in `found` how they were written."""

    def __init__(self, rows: np.ndarray, reading: Reading, decimal: DecimalMark, found: Conventions) -> None:
        self._rows = rows
        self._reading = reading
        self._decimal = decimal
        self._found = found
        self._fitted = reading.fitted or Conventions()
        self._last_year = last_year_after(reading.fitted)

    def read(self, table: pd.DataFrame) -> np.ndarray:
        """The first column, completed by any others, which are named for finer parts of a time, such as `month`."""
        cells = table.iloc[:, 0]
        clock = []
        for name in table.columns[1:]:
            if (part := plain(name)) in ("hour", "minute", "second"):
                amounts = self._checked(numbers(table[[name]], self._rows, self._decimal)[:, 0], table[name])
                clock.append(pd.to_timedelta(amounts, part).to_numpy("timedelta64[us]"))
            else:
                text = table[name].map(name_text).str.lstrip("QW").str.zfill(1 if part == "quarter" else 2)
                joint = {"quarter": "Q", "week": "-W", "time": " "}.get(part, "-")
                cells = (cells.map(name_text).str.removesuffix(" 00:00:00") + joint + text).rename(cells.name)
        timestamps = self._parse_in_any_form(cells)
        self._found.time_columns = list(table.columns)
        if self._found.times == SHORT_YEARS:
            self._found.last_year = int(timestamps.max())
        if timestamps.dtype.kind != "M":
            return timestamps  # whose repeats will be refused
        self._found.last_year = pd.Timestamp(as_numbers(timestamps).max(), unit="us").year
        return sum(clock, timestamps)

    def _parse_in_any_form(self, cells: pd.Series) -> np.ndarray:
        """A format that was given for the fitted table is tried first, but new data may have been saved otherwise."""
        if not (self._reading.date_format and "date_format" in self._reading.hints):
            return self._parse(cells, self._reading.date_format)
        with suppress(InputError):
            return self._parse(cells, self._reading.date_format)
        return self._parse(cells, None)

    def _parse(self, cells: pd.Series, date_format: str | None) -> np.ndarray:
        if cells.hasnans:
            raise InputError(f"row {self._rows[cells.isna().argmax()]}: time column {cells.name!r} is empty")
        if cells.dtype.kind in "iuf" and not date_format:
            return self._numbers(cells.to_numpy(), cells)
        found = Distinct(cells)
        distinct = pd.Series(np.asarray(found.values) if cells.dtype == "category" else found.values)
        distinct = pyarrow.array(distinct).to_pandas() if isinstance(distinct.dtype, pd.ArrowDtype) else distinct
        distinct = distinct.dt.to_timestamp() if isinstance(distinct.dtype, pd.PeriodDtype) else distinct
        if distinct.dtype.kind == "m":
            self._found.times = PLAIN_NUMBERS
            return found.spread(distinct.dt.total_seconds().to_numpy())
        if distinct.dtype.kind == "M":
            local = distinct.dt.tz_localize(None)
            universal = distinct.dt.tz_convert(None) if distinct.dt.tz else None
        else:
            text = distinct.map(name_text).astype(object)
            if date_format in (None, *ORDERS) and any(form.fullmatch(text[0]) for form in NUMBERS.values()):
                return self._numbers(numbers(cells.to_frame(), self._rows, self._decimal)[:, 0], cells)
            local, universal = self._dates(text, date_format, str(cells.name))
        if local.hasnans:
            at = found.spread(local.isna().to_numpy()).argmax()
            like = date_format or "the others"
            advice = f"is no number, nor a date like {like}; --date-format takes a format such as %d.%m.%Y"
            raise InputError(f"row {self._rows[at]}: {str(cells.iloc[at])!r} in time column {cells.name!r} {advice}")
        self._found.times = DATES
        return found.spread(self._on_one_clock(local, universal, str(cells.name)).to_numpy(TICK))

    def _checked(self, timestamps: np.ndarray, cells: pd.Series) -> np.ndarray:
        """Whole numbers become integers."""
        if timestamps.dtype.kind == "f":
            if len(wrong := np.flatnonzero(~(np.abs(timestamps) < 9e18))):
                raise InputError(f"row {self._rows[wrong[0]]}: time column {cells.name!r} is empty, or too large")
            if (timestamps != np.rint(timestamps)).any():
                return timestamps.astype(np.float64, copy=False)
        return timestamps.astype(np.int64, copy=False)

    def _numbers(self, timestamps: np.ndarray, cells: pd.Series) -> np.ndarray:
        timestamps = self._checked(timestamps, cells)
        self._found.times = PLAIN_NUMBERS
        if timestamps.dtype.kind == "i":
            timestamps, self._found.times = from_digits(timestamps, str(cells.name), self._reading.fitted)
        return timestamps

    def _dates(self, text: pd.Series, date_format: str | None, column: str) -> tuple[pd.Series, pd.Series | None]:
        """As written, with NaT where a cell isn't a date; and in UTC, if they have a zone."""
        if date_format and date_format not in ORDERS:
            dates = spelled(text, date_format, self._last_year)
            return dates, dates if "%z" in date_format.lower() else None
        if re.match(DAY_AND_MONTH, text[0]):
            parts = text.str.extract(DAY_AND_MONTH)
            day_first = date_format == "day-first" if date_format else self._is_day_first(parts, text[0], column)
            possible = parts[2 if day_first else 0].astype(float) <= 12  # or the parser would swap them
            return self._convert(text.where(possible), format="mixed", dayfirst=day_first)
        if text.str.fullmatch(r"\d{4}-?W\d\d").all():
            return spelled(text.str.replace("-", ""), "%GW%V", self._last_year), None
        if text.str.fullmatch(r"\d{4}[- ]?Q[1-4]").all():
            return pd.Series(pd.PeriodIndex(text.str.replace(" ", ""), freq="Q").to_timestamp()), None
        local, universal = self._convert(text, format="ISO8601")
        if not local.hasnans:
            return local, universal
        # With no year the parser would guess one, and `dayfirst` would put the day before the month even after a year.
        whole = text.str.contains(r"[A-Za-z].*\d{4}|\d{4}.*[A-Za-z]|^\d\d?[- ][A-Za-z]+[- ]\d\d\b|^\d\d?/\d{4}$")
        day_first = bool(re.match(r"\d\d?\D", text[0]))
        return self._convert(text.where(whole | local.notna()), format="mixed", dayfirst=day_first)

    def _is_day_first(self, parts: pd.DataFrame, example: str, column: str) -> bool:
        parts = parts.dropna()
        first = parts[0].astype(int)
        second = parts[2].astype(int)
        mark = parts[1].iloc[0]
        may_start_with_year = mark == "-" and len(parts[3].iloc[0]) == 2
        if max(first.max(), second.max()) > 12 and not may_start_with_year:
            day_first = bool((first > 12).sum() > (second > 12).sum())
        elif mark in self._fitted.day_first and not may_start_with_year:
            day_first = self._fitted.day_first[mark]
        elif mark == ".":
            day_first = True
        else:
            advice = "give --date-format day-first, or month-first"
            raise InputError(f"in column {column!r}, {example} may have the day or the month first; {advice}")
        self._found.day_first[mark] = day_first
        return day_first

    def _convert(self, text: pd.Series, **options: object) -> tuple[pd.Series, pd.Series | None]:
        short = not re.search(r"\d{4}", re.sub(r"\d\d?:.*[-+.]\d+", "", str(text[0])))
        last_year = self._last_year if short else None
        dates = in_utc(text, last_year, **options)
        if dates.hasnans or ":" not in text[0] or not re.search(OFFSET, text[0]):
            return dates, None
        return in_utc(text.str.replace(OFFSET, "", regex=True), last_year, **options), dates

    def _on_one_clock(self, local: pd.Series, universal: pd.Series | None, column: str) -> pd.Series:
        """UTC, unless the stamps keep one time of day across a change to or from summer time.

        New data goes on the fitted data's clock. If only one of the two has a zone, they can't be lined up.
        """
        own = UNZONED if universal is None else UTC if (local == universal).all() else CONVERTED
        if (zone := self._fitted.zone) is None:
            zone = LOCAL if (local - local.dt.normalize()).nunique() == 1 else own
        elif {own, zone} == {UNZONED, CONVERTED}:
            fault = (
                "has no time zone, but the fit's had" if own == UNZONED else "has a time zone, but the fit's had none"
            )
            raise InputError(f"column {column!r} {fault}; write both the same way, or the new times in UTC with a Z")
        self._found.zone = zone
        if universal is None or zone != LOCAL:
            return local if universal is None else universal
        if self._fitted.local_time:
            return _at_local_time(universal, *self._fitted.local_time)
        last = local.argmax()
        self._found.local_time = (local - universal).iloc[last].value, (local - local.dt.normalize()).iloc[last].value
        return local


def _at_local_time(universal: pd.Series, ahead: int, time_of_day: int) -> pd.Series:
    """In the fitted data's zone, whichever they were written in. Summer time may have moved it by an hour since."""
    local = universal + pd.Timedelta(ahead)
    usual = (local - pd.Timedelta(time_of_day)).dt.round("D") + pd.Timedelta(time_of_day)
    return usual.where((usual - local).abs() <= pd.Timedelta(hours=1), local)
