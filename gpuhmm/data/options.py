"""How to read the data: what the user said, and the roles that this gives a table's columns."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

from gpuhmm import fields
from gpuhmm.data.conventions import Conventions
from gpuhmm.errors import InputError

TIMES = ("t", "time", "date", "datetime", "timestamp")
CONVENTIONAL = {"series": ("series",), "sequence": ("sequence",), "time": TIMES}
PERIODS = ("step", "second", "minute", "hour", "day", "week", "month", "quarter", "year", "period", "frame", "index")
ORDERS = ("day-first", "month-first")
UNNAMED = "(unnamed)"  # a file's first column, if it has no name
LISTED = 12  # names in a message


@dataclass(frozen=True)
class Reading:
    """In names, case and surrounding spaces don't matter."""

    series: Any = None  # a column, or an array's axis
    sequence: Any = None
    time: Any = None
    value: Any = ()  # names or patterns
    exclude: Any = ()
    wide: bool = False
    date_format: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    # These are not the user's.
    symbolic: bool | None = None  # None leaves it to the values
    symbols: Sequence[str] = ()  # that the model lists
    symbolic_columns: Mapping[str, bool] | None = None  # by name or pattern, where the columns may differ in that
    covariate: Sequence[str] = ()  # names or patterns
    known: Sequence[str] = ()  # the column of known states, which is read as a covariate of text
    covariates_only: bool = False
    hints: tuple[str, ...] = ()  # the options that come from an earlier fit, and give way where they don't apply
    # These are for new data.
    fitted: Conventions | None = None  # its gaps are then left unfilled, since the fitted data has the time step
    fitted_series: Sequence[str] = ()
    fitted_levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of each text covariate, by `plain` name
    updating: bool = False

    def __post_init__(self) -> None:
        for name in ("value", "exclude"):
            given = getattr(self, name)
            names = [given] if isinstance(given, str | int) else () if given is None else given
            object.__setattr__(self, name, tuple(map(str, names)))
        if self.decimal is not None:
            fields.choice("decimal", self.decimal, (".", ","))
        if self.date_format and "%" not in self.date_format:
            fields.choice("date_format", self.date_format, (*ORDERS, "a format such as %d.%m.%Y"))

    def options(self) -> dict[str, Any]:
        """The user's part, to be stored."""
        return dict(takewhile(lambda item: item[0] != "symbolic", vars(self).items()))

    def given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) not in (None, ()) and name not in self.hints]

    def names(self) -> set[str]:
        """Those that would mark a row as the header."""
        given = (self.series, self.sequence, self.time, *self.value, *self.exclude, *self.covariate, *self.known)
        return {plain(name) for name in (*given, *CONVENTIONAL, *TIMES, *PERIODS) if name is not None}

    def matching(self, option: str, names: Sequence[str], header: Sequence[str] = ()) -> list[str]:
        """An exact name comes before one in another case, and that before a pattern."""
        found: list[str] = []
        for wanted in getattr(self, option):
            matches = _named(names, wanted) or [name for name in names if fnmatchcase(plain(name), plain(wanted))]
            if not matches and option not in self.hints:
                raise _unusable(wanted, header or names)
            found += matches
        return list(dict.fromkeys(found))

    def column_for(self, role: str, header: Sequence[str], free: list[str]) -> str | None:
        wanted = getattr(self, role)
        matches = [] if wanted is None else _named(header, str(wanted))
        if wanted is not None and not matches and role not in self.hints:
            raise _unusable(wanted, header)
        claimed = {plain(given) for given in (self.series, self.sequence, self.time) if given is not None}
        for name in () if matches else (name for name in CONVENTIONAL[role] if name not in claimed):
            matches = matches or _named(free, name)
        if len(matches) > 1:
            raise InputError(f"more than one column is named {matches[0]!r}")
        return next(iter(matches), None)


def storable(name: object) -> str:
    """Text that a result can hold, which rules out NUL and the stray bytes of a file's name."""
    return str(name).replace("\0", "").encode(errors="backslashreplace").decode()


def plain(name: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", storable(name)).casefold().split())


def is_named(name: str, wanted: Sequence[str]) -> bool:
    return any(plain(name) == plain(one) or fnmatchcase(plain(name), plain(one)) for one in wanted)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(" ".join(name[:60].splitlines()) for name in names[:LISTED]) + more


def value_names(count: int) -> list[str]:
    return ["value"] if count == 1 else [f"value_{place}" for place in range(count)]


def _named(header: Sequence[str], wanted: str) -> list[str]:
    return [name for name in header if name == wanted] or [name for name in header if plain(name) == plain(wanted)]


def _unusable(wanted: Any, header: Sequence[str]) -> InputError:
    absent = f"there is no column {wanted!r}; the columns are {listed(header)}"
    return InputError(f"column {wanted!r} is given two roles" if _named(header, str(wanted)) else absent)
