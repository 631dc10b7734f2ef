"""Which fitted sequence each sequence of some new data belongs to. Updates, scores and forecasts all go by this."""

from gpuhmm.data.conventions import Conventions, digest_of
from gpuhmm.data.dataset import NO_SEQUENCE, NO_SERIES, Dataset, Key

FORGOTTEN = ""  # the name of a pooled member's only sequence, which released versions didn't store


class Pairing:
    """Names are paired with equal names. Where one side gives none, a lone series or sequence goes with the other's."""

    def __init__(self, keys: list[Key], conventions: Conventions) -> None:
        """`keys` are those of the fitted sequences, as they were before any pooling."""
        self._conventions = conventions
        self.sequences: dict[str, dict[str, int]] = {}  # each one's place among the fit's, by series and then by name
        for place, (series, sequence) in enumerate(keys):
            self.sequences.setdefault(series, {})[sequence] = place

    def series_of(self, new: Dataset) -> list[str | None]:
        """For each new series, the fitted one that it is, if any."""
        owners = [name if name in self.sequences else None for name in new.names]
        constant = self._conventions.constants.get(new.reading["series"])
        if constant and NO_SERIES in self.sequences:  # the fitted table had one name in that column
            return [
                NO_SERIES if digest_of(name) == constant else owner
                for name, owner in zip(new.names, owners, strict=True)
            ]
        if len(self.sequences) == len(new.names) == 1 and NO_SERIES in (*self.sequences, *new.names):
            return list(self.sequences)
        return owners

    def sequence_of(self, series: str, sequence: str, count: int) -> str | None:
        """The fitted series' sequence that a new one is, if any. The new series has `count` sequences."""
        own = self.sequences[series]
        if sequence in own:
            return sequence
        if len(own) == count == 1 and (sequence == NO_SEQUENCE or FORGOTTEN in own):
            return next(iter(own))
        return None
