"""Which of a table's columns name the series, give the time and hold the values."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import pandas as pd

from gpuhmm.data.cells import TOTAL, are_symbols, not_numeric
from gpuhmm.data.options import CONVENTIONAL, PERIODS, UNNAMED, Reading, listed, plain
from gpuhmm.data.stamps import CLOCK, DATE, PARTS
from gpuhmm.errors import InputError

OWNERS = "subject|animal|individual|patient|participant|user|ticker|station|site|device"
OWNER = re.compile(rf"(.*[ _.])?id|({OWNERS})[ _.]?(id|no|name|code)?")
TIME = re.compile(rf"({'|'.join(PERIODS)})s?|(time|date|timestamp|elapsed)([ _(\[].*)?")
REMARK = re.compile(r"(note|comment|remark)s?|unnamed: 0")


def resolve(frame: pd.DataFrame, reading: Reading, index: str | None) -> tuple[Reading, list[str]]:
    """Exact names for each role, and all the columns that make up the time. `index` is that if no other column is."""
    if frame.empty:
        raise InputError("the data holds no observations")
    header, excluded = list(frame.columns), set(reading.matching("exclude", list(frame.columns)))
    free, counts = [name for name in header if name not in excluded and name not in reading.value], Counter(header)
    roles: dict[str, Any] = {role: reading.column_for(role, header, free) for role in CONVENTIONAL}
    if reading.wide and roles["series"]:
        if "wide" in reading.hints:
            return resolve(frame, replace(reading, wide=False), index)
        raise InputError(f"a wide table has a series in each column, but this one also has column {roles['series']!r}")
    wanted = reading.matching("value", header) if reading.value != ("*",) else []
    taken = {*roles.values(), *wanted}
    spare = [name for name in free if name not in taken and counts[name] == 1]
    times = [roles["time"]] if roles["time"] else []
    if spare[0 if wanted else 1 :]:  # one column must be left for the values
        roles["series"], times = _keys(frame, replace(reading, **roles), spare, index)
        roles["time"] = next(iter(times), None)
    taken = {*excluded, *roles.values(), *times, *{index} - set(reading.value)}
    left = [name for name in header if name not in taken]
    values = (
        reading.matching("value", left, header) if wanted else _values(frame, reading, left, set(spare), bool(times))
    )
    if not values or (values[1:] and not (wanted or reading.value == ("*",) or reading.wide or excluded)):
        raise InputError(
            f"{f'{len(values)} columns are' if values else 'no column is'} left for the values "
            f"({listed(values or header)}); name them with --value, --time and --series, "
            "or add --wide if each column of the table is a series"
        )
    for name, uses in Counter(filter(None, (*roles.values(), *values))).items():
        if counts[name] > 1:
            raise InputError(f"more than one column is named {name!r}")
        if uses > 1:
            raise InputError(f"column {name!r} is given two roles")
    return replace(reading, **roles, value=values), times


def _keys(frame: pd.DataFrame, roles: Reading, spare: list[str], index: str | None) -> tuple[str | None, list[str]]:
    """The series' column and the time's: the likeliest that tell all the rows apart."""
    owners = [name for name in spare if not roles.wide and OWNER.fullmatch(plain(name)) and _groups(frame[name])]
    owners = [roles.series] if roles.series else owners
    text = [] if roles.wide or owners else [name for name in not_numeric(frame[spare]) if _groups(frame[name], True)]
    owner, spare = next(iter(owners), None), [name for name in spare if name not in owners]
    index = index if index in spare else None
    first = frame.columns[0] if roles.wide and frame.columns[0] in spare[:1] else None
    stated = roles.time or (first if plain(first) in PERIODS else None) or (index if index != UNNAMED else None)
    guesses = [name for name in spare if name != index and (TIME.fullmatch(plain(name)) or _holds(frame[name], DATE))]
    guesses = sorted(guesses, key=lambda name: (not _holds(frame[name], DATE), plain(name) != "year"))
    for times in (_parts(frame, name, spare) for name in ([stated] if stated else guesses)):
        if stated and not (times[1:] or owners[1:] or text):
            return owner, times
        shared = text and frame.duplicated(times).mean() > 0.2  # as the series of a panel share times
        for series in owners or [None, *(name for name in text if shared and name not in times)]:
            keys = list(filter(None, (series, roles.sequence)))
            for own in (times[: count + 1] for count in range(len(times))):
                if not frame.duplicated(keys + own).any() and (stated or _may_be_time(frame, own[0], keys, roles)):
                    return series, own
        if stated:
            return owner, times
    return owner, [index] if index and not _labels_rows(frame, list(filter(None, (owner, roles.sequence)))) else []


def _parts(frame: pd.DataFrame, time: str, spare: list[str]) -> list[str]:
    """With the columns that may complete it: a date's time of day, or a year's month and day."""
    named = {plain(name): name for name in (*spare, time)}
    if _holds(frame[time], CLOCK):
        dates = [name for name in spare if plain(name) in ("date", "year") or _holds(frame[name], DATE)]
        time = next(iter(dates), time)
    if "time" in named and not _holds(frame[named["time"]], CLOCK):
        del named["time"]
    finer = PARTS if plain(time) == "year" else PARTS[PARTS.index("time") :]
    unused = ("quarter", "week") if "month" in named else ("day",)
    return [time, *(named[part] for part in finer if named.get(part, time) != time and part not in unused)]


def _groups(cells: pd.Series, text: bool = False) -> bool:
    """Whether it could name several series, of several rows each."""
    kind = are_symbols(cells.to_frame()) if text else cells.dtype.kind != "f" or (cells % 1 == 0).all()
    return bool(kind and not (text and cells.hasnans) and 1 < cells.nunique() <= len(cells) / 2)


def _holds(cells: pd.Series, form: re.Pattern[str]) -> bool:
    return cells.dtype.kind not in "iufb" and bool(form.match(str(cells.iloc[0]).strip()))


def _steps(frame: pd.DataFrame, name: str, keys: list[str]) -> pd.Series:
    """From row to row of each sequence."""
    numbers = frame[name].astype(float)
    return (numbers.groupby([frame[key] for key in keys], observed=True) if keys else numbers).diff().dropna()


def _may_be_time(frame: pd.DataFrame, name: str, keys: list[str], roles: Reading) -> bool:
    """Dates and years may come in any order. Other numbers may be measurements, or go round as hours do."""
    if frame[name].hasnans or frame[name].dtype.kind not in "iuf":
        return not frame[name].hasnans and _holds(frame[name], DATE)
    steps = _steps(frame, name, keys)
    idle = roles.value not in ((), ("*",)) and not keys and (steps == 1).all()  # it would change nothing but the labels
    return not idle and (plain(name) == "year" or bool((steps > 0).all() or (steps < 0).all()))


def _labels_rows(frame: pd.DataFrame, keys: list[str]) -> bool:
    """Whether a file's unnamed first column is row numbers, as pandas and R write them, and not the time."""
    labels = frame[UNNAMED]
    if labels.dtype.kind not in "iu" or labels.max() > 10**7:
        return False
    if (labels.iloc[0] in (0, 1) and (labels.diff().iloc[1:] == 1).all()) or frame.duplicated([*keys, UNNAMED]).any():
        return True
    if (steps := _steps(frame, UNNAMED, keys)).empty or steps.value_counts(normalize=True).iloc[0] >= 0.6:
        return False
    raise InputError(
        "the unnamed first column may be times, or the row numbers of a table that was filtered or sorted; "
        f"give --time '{UNNAMED}' or --exclude '{UNNAMED}'"
    )


def _values(frame: pd.DataFrame, reading: Reading, left: list[str], spare: set[str], timed: bool) -> list[str]:
    """Less the columns that only describe the rows, if any others are left."""
    text = [name for name in not_numeric(frame) if name in spare and left[1:] and are_symbols(frame[[name]])]
    text = [] if reading.symbolic or len(text) == len(left) else text
    asides = {name for name in text if frame[name].nunique() == 1 or frame[name].isna().mean() > 0.5}
    for name, word in zip(spare, map(plain, spare), strict=True):
        label = TOTAL if reading.wide and name not in text else OWNER
        if label.fullmatch(word) or REMARK.fullmatch(word) or (timed and word in ("year", *PARTS)):
            asides.add(name)
    return [name for name in left if name not in asides] or left
