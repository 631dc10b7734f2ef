"""Whether a table's decimal mark is a point or a comma."""

import re

import numpy as np

from gpuhmm.data.conventions import Conventions
from gpuhmm.errors import InputError

NUMBER = r"[-+]?(((\d+|[1-9]\d{{0,2}}([{1} ']\d{{3}})+)([{0}]\d*)?|[{0}]\d+)(e[-+]?\d+)?|inf(inity)?)"
NUMBERS = {marks[0]: re.compile(NUMBER.format(*marks)) for marks in (".,", ",.")}  # by their decimal marks
BY_SEPARATOR = {";": ",", ",": "."}
SAMPLED_ROWS = 10_000


class DecimalMark:
    """Chooses the mark: the one the user stated, or else the one the table shows, or else a like fitted table's."""

    def __init__(self, stated: str | None, separator: str = "", fitted: Conventions | None = None) -> None:
        self.separator = separator
        self.stated = stated
        self.shown: str | None = None
        before = fitted.decimal if fitted else None
        usual = before if fitted and fitted.separator in (separator, None) else None
        self.likelier = stated or usual or BY_SEPARATOR.get(separator) or before or "."
        self._settled = None if usual == separator else usual  # a plain CSV's 1.275 is too likely to mean just that

    def of(self, words: set[str]) -> str:
        """The mark to read these numbers with."""
        if self.stated:
            return self.stated
        point, comma = ({word for word in words if NUMBERS[mark].fullmatch(word)} for mark in ".,")
        if point != comma:
            self.shown = "." if len(point) > len(comma) else ","
        if known := self.shown or self._settled:
            return known
        other = "," if self.likelier == "." else "."
        if doubtful := sorted(word for word in point if other in word):
            raise InputError(
                f"the mark in {doubtful[0]} may be for decimals or thousands; give the decimal one with --decimal"
            )
        return self.likelier

    def settled(self, values: np.ndarray) -> str | None:
        """The mark for a fit to store, once the table has been read. Whole numbers show none."""
        fractions = self.separator and (values[:SAMPLED_ROWS] > np.floor(values[:SAMPLED_ROWS])).any()
        return self.stated or self.shown or (self.likelier if fractions else None)
