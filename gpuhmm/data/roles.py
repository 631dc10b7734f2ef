"""Which of a table's columns name the series, give the time and hold the values."""

import re
from collections import Counter
from dataclasses import replace
from itertools import accumulate, product
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.data.cells import TOTAL, are_symbols, loosely, name_text, not_numeric
from gpuhmm.data.conventions import Conventions, digest_of
from gpuhmm.data.options import CONVENTIONAL, PERIODS, UNNAMED, Reading, is_named, listed, plain
from gpuhmm.data.timestamps import DATE
from gpuhmm.errors import InputError

OWNERS = "subject|animal|individual|patient|participant|user|ticker|station|site|device"
SUBJECT = re.compile(rf"({OWNERS})[ _.]?(id|no|name|code)?")
OWNER = re.compile(rf"(?!state|regime|label|class|cluster)(.*[ _.])?id|{SUBJECT.pattern}")
TIME = re.compile(rf"({'|'.join(PERIODS)})s?|(time|date|timestamp|elapsed)([ _(\[].*)?")
CLOCK = re.compile(r"\d\d?:\d\d")
CALENDAR = ("year", "quarter", "month", "week", "weekday", "day", "hour", "minute")
REMARK = re.compile(r"(note|comment|remark)s?|unnamed: 0")


def resolve(frame: pd.DataFrame, reading: Reading, index: str | None) -> tuple[Reading, list[str]]:
    """Find each role's columns, and all those that make up the time. `index` is the time if no other column is."""
    if frame.empty:
        raise InputError("the data holds no observations")
    header = list(frame.columns)
    excluded = set(reading.matching("exclude", header))
    unused = set(reading.fitted.unused if reading.fitted else ())  # a few new rows must not give these a role
    free = [name for name in header if name not in excluded and name not in unused and name not in reading.value]
    counts = Counter(header)
    roles: dict[str, Any] = {role: reading.column_for(role, header, free) for role in CONVENTIONAL}
    if reading.wide and roles["series"]:
        if "wide" in reading.hints:
            return resolve(frame, replace(reading, wide=False), index)
        raise InputError(f"a wide table has a series in each column, but this one also has column {roles['series']!r}")
    wanted = reading.matching("value", header) if reading.value != ("*",) else []
    reading = replace(reading, known=reading.matching("known", header)[:1])
    covariates = [name for name in reading.matching("covariate", header) if name not in wanted]
    for name in (name for name in reading.known if name in covariates or name in reading.value):
        raise InputError(f"column {name!r} is given two roles")
    wanted = [name for name in wanted if name not in reading.known]
    covariates = [*covariates, *reading.known]
    said = {*wanted, *(name for name in covariates if not TIME.fullmatch(plain(name)))}  # a trend's may be the time too
    unsaid = [name for name in free if name not in said and counts[name] == 1]
    for name in (name for name in reading.covariate if is_named(name, wanted) and is_named(name, reading.value)):
        raise InputError(f"column {name!r} is given two roles")
    spare = [name for name in unsaid if name not in roles.values()]
    times = [roles["time"]] if roles["time"] else []
    if fitted_times := _fitted_times(reading, header):
        times = fitted_times
        spare = [name for name in spare if name not in times]
        roles["time"] = times[0]
    if spare[0 if wanted or reading.covariates_only else 1 :]:  # one column must be left for the values
        roles["series"], likeliest = _guess_keys(frame, replace(reading, **roles), spare, index)
        times = fitted_times or likeliest
        roles["time"] = next(iter(times), None)
    if reading.covariates_only:
        return replace(reading, **roles, covariate=covariates), times
    taken = {*excluded, *covariates, *roles.values(), *times, *{index} - set(reading.value)}
    left = [name for name in header if name not in taken and (name in wanted or name not in unused)]
    values = reading.matching("value", left, header) if wanted else _values(frame, reading, left, set(unsaid), times)
    if not values or (values[1:] and not (wanted or reading.value == ("*",) or reading.wide or excluded)):
        count = f"{len(values)} columns are" if values else "no column is"
        advice = "name them with --value, --time and --series, or add --wide if each column of the table is a series"
        raise InputError(f"{count} left for the values ({listed(values or header)}); {advice}")
    for name, uses in Counter(filter(None, (*roles.values(), *values))).items():
        if max(counts[name], uses) > 1:
            raise InputError(f"column {name!r} is given two roles, or more than one column has that name")
    return replace(reading, **roles, value=values, covariate=covariates), times


def _fitted_times(reading: Reading, header: list[str]) -> list[str]:
    """The columns that made up the fit's time, where there were several, and this table has them all."""
    named = {plain(name): name for name in header}
    parts = list(map(plain, reading.fitted.time_columns if reading.fitted and "time" in reading.hints else ()))
    return [named[part] for part in parts] if len(parts) > 1 and set(parts) <= set(named) else []


def of_other_columns(frame: pd.DataFrame, roles: Reading, times: list[str]) -> Conventions:
    """Record the columns that got no role, so that later rows of the same table are read in the same way."""
    taken = {roles.series, roles.sequence, *times, *roles.value, *roles.covariate}
    taken |= set(roles.matching("exclude", list(frame.columns)))
    counts = Counter(frame.columns)
    found = Conventions()
    for name in (name for name in frame.columns if name not in taken and counts[name] == 1):
        cells = frame[name]
        naming = cells.dtype.kind not in "iufMm" or OWNER.fullmatch(plain(name))
        if naming and not (roles.series or roles.wide or cells.hasnans) and (cells == cells.iloc[0]).all():
            found.constants[name] = digest_of(loosely(name_text(cells.iloc[0])))
            continue
        found.unused.append(name)
        counting = TIME.fullmatch(plain(name)) and cells.dtype.kind in "iu" and (np.diff(cells) == 1).all()
        if counting and not (times or roles.series or roles.sequence or found.counter):
            found.counter = name, int(cells.iloc[0])
    return found


def _guess_keys(
    frame: pd.DataFrame, roles: Reading, spare: list[str], index: str | None
) -> tuple[str | None, list[str]]:
    """Guess the series' column and the time's columns: the likeliest ones that together tell all the rows apart."""
    named = (name for name in spare if not roles.wide and _names_owners(frame, name, roles.time))
    owners = [roles.series] if roles.series else list(named)
    text = [] if roles.wide or owners else [name for name in not_numeric(frame[spare]) if _groups(frame[name])]
    owner = next(iter(owners), None)
    spare = [name for name in spare if name not in owners]
    first = frame.columns[0] if roles.wide and plain(frame.columns[0]) in PERIODS else None
    stated = roles.time or next((name for name in (first, index) if name in spare and name != UNNAMED), None)
    for times in (_time_parts(frame, name, spare) for name in ([stated] if stated else _likely_times(frame, spare))):
        if stated and not (times[1:] or owners[1:] or text):
            return owner, times
        shared = text and frame.duplicated(times).mean() > 0.2  # as the series of a panel share times
        others: list[Any] = [None, *(name for name in text if shared and name not in times)]
        for series, parts in product(owners or others, accumulate([name] for name in times)):
            keys = list(filter(None, (series, roles.sequence)))
            if not frame.duplicated(keys + parts).any() and (stated or _may_be_time(frame, parts[0], keys, roles)):
                return series, parts
        if stated:
            return owner, times
    timed = UNNAMED in spare and not _labels_rows(frame, list(filter(None, (owner, roles.sequence))))
    return owner, [UNNAMED] if timed else []


def _likely_times(frame: pd.DataFrame, spare: list[str]) -> list[str]:
    dates = [name for name in not_numeric(frame[spare]) if _holds(frame[name], DATE)]
    named = [name for name in spare if TIME.fullmatch(plain(name))]
    return dates + sorted(named, key=lambda name: plain(name) != "year")


def _time_parts(frame: pd.DataFrame, time: str, spare: list[str]) -> list[str]:
    """The time column and those that may complete it: a date's time of day, or a year's month and day."""
    named = {plain(name): name for name in (*spare, time)}
    if _holds(frame[time], CLOCK):
        dates = [name for name in spare if plain(name) in ("date", "year") or _holds(frame[name], DATE)]
        time = next(iter(dates), time)
    within_year = ["month", "day"] if "month" in named else ["week" if "week" in named else "quarter"]
    within_day = ["time"] if "time" in named and _holds(frame[named["time"]], CLOCK) else ["hour", "minute", "second"]
    finer = within_year * (plain(time) == "year") + within_day
    return [time, *(named[part] for part in finer if named.get(part, time) != time)]


def _names_owners(frame: pd.DataFrame, name: str, time: str | None) -> bool:
    """Whether the column names each row's series. A subject may have only one row, but an id may only number rows."""
    cells = frame[name]
    if not OWNER.fullmatch(plain(name)) or (cells.dtype.kind == "f" and not (cells % 1 == 0).all()):
        return False
    if (count := cells.nunique()) <= max(1, len(cells) / 2):
        return count > 1
    signs = [count < len(cells), bool(SUBJECT.fullmatch(plain(name))), bool(time and frame[time].duplicated().any())]
    return sum(signs) >= 2 and not cells.hasnans


def _groups(cells: pd.Series) -> bool:
    """Whether this text could name several series, of several rows each."""
    return bool(are_symbols(cells.to_frame()) and not cells.hasnans and 1 < cells.nunique() <= len(cells) / 2)


def _holds(cells: pd.Series, form: re.Pattern[str]) -> bool:
    return cells.dtype.kind not in "iufb" and bool(form.match(str(cells.iloc[0]).strip()))


def _differences(frame: pd.DataFrame, name: str, keys: list[str]) -> pd.Series:
    """The column's differences from one row to the next, within each sequence."""
    numbers = frame[name].astype(float)
    return (numbers.groupby([frame[key] for key in keys], observed=True) if keys else numbers).diff().dropna()


def _may_be_time(frame: pd.DataFrame, name: str, keys: list[str], roles: Reading) -> bool:
    """Dates and years may come in any order. Other numbers must be monotonic, or they could be measurements."""
    if frame[name].hasnans or frame[name].dtype.kind not in "iuf":
        return not frame[name].hasnans and _holds(frame[name], DATE)
    steps = _differences(frame, name, keys)
    idle = roles.value not in ((), ("*",)) and not keys and (steps == 1).all()  # it would change nothing but the labels
    return not idle and (plain(name) == "year" or bool((steps > 0).all() or (steps < 0).all()))


def _labels_rows(frame: pd.DataFrame, keys: list[str]) -> bool:
    """Whether a file's unnamed first column is row numbers, as pandas and R write them, and not the time."""
    labels = frame[UNNAMED]
    if labels.dtype.kind not in "iu" or labels.max() > 10**7 or labels.between(1800, 2100).all():
        return False
    if (labels.iloc[0] in (0, 1) and (labels.diff().iloc[1:] == 1).all()) or frame.duplicated([*keys, UNNAMED]).any():
        return True
    if (steps := _differences(frame, UNNAMED, keys)).empty or steps.value_counts(normalize=True).iloc[0] >= 0.6:
        return False
    doubt = "the unnamed first column may be times, or the row numbers of a table that was filtered or sorted"
    raise InputError(f"{doubt}; give --time '{UNNAMED}' or --exclude '{UNNAMED}'")


def _values(frame: pd.DataFrame, reading: Reading, left: list[str], spare: set[str], times: list[str]) -> list[str]:
    """Choose the value columns from `left`. Those that only describe the rows are dropped, unless all do."""
    text = [name for name in not_numeric(frame) if name in spare and left[1:] and are_symbols(frame[[name]])]
    text = [] if reading.symbolic or len(text) == len(left) else text
    asides = {name for name in text if frame[name].nunique() == 1 or frame[name].isna().mean() > 0.5}
    asides |= {name for name in spare if (TOTAL if reading.wide else OWNER).fullmatch(plain(name))}
    asides |= {name for name in spare if REMARK.fullmatch(plain(name)) or (times and plain(name) in CALENDAR)}
    asides |= {name for name in not_numeric(frame) if name in spare and times and _holds(frame[name], CLOCK)}
    return [name for name in left if name not in asides] or left
