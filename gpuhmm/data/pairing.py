"""Which fitted sequence each sequence of some new data belongs to. Updates, scores and forecasts all go by this."""

from typing import Any

from gpuhmm.data.cells import loosely
from gpuhmm.data.conventions import Conventions, digest_of
from gpuhmm.data.dataset import NO_SERIES, Dataset, Key
from gpuhmm.data.options import plain

FORGOTTEN = ""  # the name of a pooled member's only sequence, which released versions didn't store


class Pairing:
    """Names are paired with equal names. Where one side gives none, a lone series or sequence goes with the other's."""

    def __init__(self, keys: list[Key], reading: dict[str, Any], conventions: Conventions) -> None:
        """`keys` are those of the fitted sequences, as they were before any pooling."""
        self._constants = conventions.constants
        self.sequences: dict[str, dict[str, int]] = {}  # each one's place among the fit's, by series and then by name
        for place, (series, sequence) in enumerate(keys):
            self.sequences.setdefault(series, {})[sequence] = place
        self.is_unnamed = list(self.sequences) == [NO_SERIES] and not reading["series"]

    def series_of(self, new: Dataset) -> list[str | None]:
        """For each new series, the fitted one that it is, if any."""
        headings = {plain(name): name for name in self.sequences} if new.reading["wide"] else {}
        owners = [name if name in self.sequences else headings.get(plain(name)) for name in new.names]
        constant = self._constants.get(new.reading["series"])
        if constant and NO_SERIES in self.sequences:  # the fitted table had one name in that column
            pairs = zip(new.names, owners, strict=True)
            return [NO_SERIES if digest_of(loosely(name)) == constant else owner for name, owner in pairs]
        unnamed = new.names == [NO_SERIES] and not new.reading["series"]
        if len(self.sequences) == len(new.names) == 1 and (unnamed or self.is_unnamed):
            return list(self.sequences)
        return owners

    def sequence_of(self, series: str, sequence: str, count: int, named: bool) -> str | None:
        """The fitted series' sequence that a new one is, if any. The new series has `count`, which may be `named`."""
        own = self.sequences[series]
        if sequence in own:
            return sequence
        if len(own) == count == 1 and (not named or FORGOTTEN in own):
            return next(iter(own))
        return None

    def other_constants(self, new: Dataset) -> list[str]:
        """The columns with no role that hold one name throughout the fitted rows, and another throughout the new."""
        pairs = new.conventions.constants.items()
        return [column for column, digest in pairs if self._constants.get(column, digest) != digest]
