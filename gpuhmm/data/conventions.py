"""How a table was written. A fit stores this, so that a few later rows are read as the whole table was."""

import hashlib
from dataclasses import dataclass, field

# What a time column holds, unless it is dates written as digits alone, whose format stands for them.
PLAIN_NUMBERS = "numbers"
SHORT_YEARS = "two-digit years"
DATES = "dates"

# The clock that dates are on.
LOCAL = "local"  # every stamp has one time of day, so zones don't matter
UTC = "utc"  # the stamps were written in UTC
CONVERTED = "converted"  # they were written in another zone, and are held in UTC
UNZONED = "unzoned"


@dataclass
class Conventions:
    """Reading fills these in as it goes. None means that the table didn't show it."""

    separator: str | None = None  # of a delimited file, and empty for any other table
    decimal: str | None = None
    times: str | None = None
    day_first: dict[str, bool] = field(default_factory=dict)  # by the mark between the day and the month
    zone: str | None = None
    local_time: tuple[int, int] | None = None  # of zoned LOCAL stamps: how far ahead of UTC, and their time of day
    last_year: int | None = None
    time_columns: list[str] = field(default_factory=list)
    counter: tuple[str, int] | None = None  # a column that only numbers the steps, and its first number
    unused: list[str] = field(default_factory=list)  # columns that got no role
    constants: dict[str, str] = field(default_factory=dict)  # others that held one name throughout, and its digest
    blank_rows: bool = False  # whether any row was given with no value, and so can't be told from a gap
    named_by_files: bool = False  # whether the series took the names of files or sheets, or their places in a list
    by_position: bool = False  # whether the series or the sequences have only their places for names
    wide_rows: int = 0  # of a wide table, the empty ones at its end included
    members: list[tuple[str, str]] | None = None  # of pooled data: the series and sequence that each one was


def digest_of(name: str) -> str:
    """A hash that shows whether a later table has the same name, and keeps an unused column's text out of results."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]
