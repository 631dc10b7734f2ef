"""Times that are written as whole numbers but stand for dates, such as 20240131 or a spreadsheet's 45322."""

import re
import warnings

import numpy as np
import pandas as pd

from gpuhmm.data.conventions import PLAIN_NUMBERS, SHORT_YEARS, Conventions
from gpuhmm.data.options import plain
from gpuhmm.data.threads import Distinct
from gpuhmm.errors import InputError

TICK = "datetime64[us]"
# The least and the greatest number that each format can give.
PACKED: dict[str, tuple[float, float]] = {
    "%Y%m%d" + "%H%M%S"[:size]: (19 * 10 ** (6 + size), 21 * 10 ** (6 + size)) for size in (2, 4, 6)
}
PACKED |= {"%Y%m%d": (16e6, 22e6), "%Y%m": (16e4, 22e4), "%y%m%d": (100, 1e6), "%G%V": (16e4, 22e4)}
SPREADSHEET_DAYS = "spreadsheet days"
SPREADSHEET_1970 = 25_569
LAST_YEAR = 2045  # that two digits can stand for
YEARS_AHEAD = 20  # likewise in new data, from the fitted data's end


def last_year_after(fitted: Conventions | None) -> int:
    return fitted.last_year + YEARS_AHEAD if fitted and fitted.last_year else LAST_YEAR


def from_digits(numbers: np.ndarray, column: str, fitted: Conventions | None = None) -> tuple[np.ndarray, str]:
    """The times that these whole numbers stand for, and their form. New data's are of the kind that the fit's were."""
    if not (fitted and fitted.times):
        return _by_their_look(numbers, plain(column))
    last_year = last_year_after(fitted)
    if fitted.times == SHORT_YEARS and numbers.max() < 100:
        return with_centuries(numbers, last_year), SHORT_YEARS
    if fitted.times in (PLAIN_NUMBERS, SHORT_YEARS):
        return numbers, PLAIN_NUMBERS
    forms = (*PACKED, SPREADSHEET_DAYS)
    readings = {form: dates for form in forms if (dates := _as_dates(numbers, form, last_year)) is not None}
    if fitted.times in readings:
        return readings[fitted.times], fitted.times
    if len(readings) > 1:
        raise InputError(f"in column {column!r}, {numbers[0]} may be {' or '.join(readings)}; give --date-format")
    form = next(iter(readings), PLAIN_NUMBERS)
    return readings.get(form, numbers), form


def _by_their_look(numbers: np.ndarray, column: str) -> tuple[np.ndarray, str]:
    """Numbers are taken for dates only if they roll over as dates do, or the column's name says so."""
    first = numbers.min()
    last = numbers.max()
    if column == "year" and 0 <= first <= last < 100:
        years = with_centuries(numbers, LAST_YEAR)
        return (years, SHORT_YEARS) if np.ptp(years) + 10 < last - first else (numbers, PLAIN_NUMBERS)
    rolls_over = first // 100 != last // 100 and last > 10_100
    for form in [*PACKED] * bool(rolls_over) + [SPREADSHEET_DAYS] * (column == "date"):
        if (dates := _as_dates(numbers, form, LAST_YEAR)) is not None:
            return dates, form
    return numbers, PLAIN_NUMBERS


def _as_dates(numbers: np.ndarray, form: str, last_year: int) -> np.ndarray | None:
    """None unless every number is a date of this form."""
    first = numbers.min()
    last = numbers.max()
    if form == SPREADSHEET_DAYS:
        days = SPREADSHEET_1970 <= first <= last < 60_000
        return (numbers - SPREADSHEET_1970).astype("datetime64[D]").astype(TICK) if days else None
    least, most = PACKED[form]
    if not least < first <= last < most or spelled(pd.Series([first, last, *numbers[:99]]), form, last_year).hasnans:
        return None
    found = Distinct(pd.Series(numbers, copy=False))
    dates = spelled(pd.Series(found.values), form, last_year)
    return None if dates.hasnans else found.spread(dates.to_numpy(TICK))


def with_centuries(years: np.ndarray, last_year: int) -> np.ndarray:
    """Two-digit years as the shortest stretch that they can be, ending by `last_year`."""
    seen = np.unique(years % 100)
    last = last_year - (last_year - seen[np.diff(seen, append=seen[0] + 100).argmax()]) % 100
    return last - (last - years) % 100


def spelled(text: pd.Series, form: str, last_year: int) -> pd.Series:
    """Dates in a given format, with NaT for the rest. A week with no day starts on its Monday."""
    text = text.astype(str).str.zfill(len(form) if re.fullmatch("(%[dmy])+", form) else 0)  # numbers lose their zeros
    if re.search("%[VWU]", form) and not re.search("%[uwaA]", form):
        text = text + " 1"
        form += " %u"
    return in_utc(text, last_year if "%y" in form else None, format=form)


def in_utc(text: pd.Series, last_year: int | None, **options: object) -> pd.Series:
    """`last_year` is given where the years have two digits."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        dates = pd.to_datetime(text, errors="coerce", utc=True, **options).dt.tz_localize(None)
    if not last_year or dates.hasnans:
        return dates
    if dates.dt.year.nunique() == 100:
        raise InputError("the years have two digits and span a century or more; write them with four")
    shifts = with_centuries(dates.dt.year.to_numpy(), last_year) - dates.dt.year
    return dates.groupby(shifts).transform(lambda group: group + pd.DateOffset(years=int(group.name)))
