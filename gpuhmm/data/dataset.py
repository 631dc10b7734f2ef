"""Ragged series, stored end to end."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.data.conventions import Conventions
from gpuhmm.data.options import listed
from gpuhmm.errors import InputError

MAX_SERIES_STEPS = 100_000_000
MAX_VALUES = 4_000_000_000  # gaps included
MAX_COLUMNS = 64
BY_STEP = ("values", "times", "rows")
GAP = -1  # the row of a step that the input skipped
FITTED = -2  # and of one that comes from a stored fit
NO_SERIES = "series"  # the name of a series that the input didn't name
NO_SEQUENCE = "0"
Key = tuple[str, str]  # a sequence's series, and its own name


class Covariates(NamedTuple):
    """The covariates' values. A text column becomes an indicator for each of its levels."""

    labels: list[tuple[str, str]]  # each one's column, and its level or ""
    values: np.ndarray  # [step, covariate]

    def at(self, steps: Any) -> "Covariates":
        return Covariates(self.labels, self.values[steps])


@dataclass(frozen=True)
class Dataset:
    names: list[str]
    sequence_counts: np.ndarray  # of each series
    sequence_names: list[str]
    lengths: np.ndarray  # of each sequence, gaps included
    columns: list[str]
    values: np.ndarray  # [step, column], float64, NaN where missing; for text, an index into `symbols`
    times: np.ndarray  # [step], numbers or datetime64
    rows: np.ndarray  # [step]: the input's row, for messages
    symbols: list[str] | None = None
    time_step: str = "one row a step"  # how time was read, in words
    reading: dict[str, Any] = field(default_factory=dict)  # the options that would read another such file
    sources: tuple[str, ...] = ()  # the signatures of its files
    notes: tuple[str, ...] = ()  # what else the user should know of how it was read
    numeric: tuple[str, ...] = ()  # the columns that hold numbers, where others hold symbols
    covariates: Covariates | None = None
    conventions: Conventions = field(default_factory=Conventions)

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.names):
            raise InputError(f"two series are named {Counter(self.names).most_common(1)[0][0]!r}")
        if len(self.values) > MAX_SERIES_STEPS and (longest := self.series_lengths.max()) > MAX_SERIES_STEPS:
            raise InputError(f"a series has {longest:,} steps; the limit is {MAX_SERIES_STEPS:,}")

    @cached_property
    def series_lengths(self) -> np.ndarray:
        return np.diff(self._series_ends[1])

    @cached_property
    def sequence_ends(self) -> np.ndarray:
        return ends_of(self.lengths)

    @cached_property
    def keys(self) -> list[Key]:
        owners = np.repeat(np.array(self.names, object), self.sequence_counts).tolist()
        return list(zip(owners, self.sequence_names, strict=True))

    def keyed(self, keys: list[Key], lengths: np.ndarray | None = None) -> "Dataset":
        """The same steps, divided into the sequences that `keys` name. The keys must be grouped by series."""
        counts = Counter(series for series, _ in keys)
        return replace(
            self,
            names=list(counts),
            sequence_counts=np.array(list(counts.values())),
            sequence_names=[sequence for _, sequence in keys],
            lengths=self.lengths if lengths is None else lengths,
        )

    @cached_property
    def _series_ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each series ends, counted in sequences and in steps. Both start with 0."""
        in_sequences = ends_of(self.sequence_counts)
        return in_sequences, self.sequence_ends[in_sequences]

    @property
    def text_columns(self) -> list[str]:
        return [] if self.symbols is None else [name for name in self.columns if name not in self.numeric]

    @property
    def covariate_labels(self) -> list[tuple[str, str]]:
        return self.covariates.labels if self.covariates else []

    @property
    def covariate_values(self) -> np.ndarray:
        """[step, covariate], with no columns if there are none."""
        return self.covariates.values if self.covariates else self.values[:, :0]

    def column(self, place: int) -> "Dataset":
        name = self.columns[place]
        values = self.values[:, place : place + 1]
        symbols = self.symbols if name in self.text_columns else None
        return replace(self, columns=[name], values=values, symbols=symbols, numeric=())

    def between(self, start: int, stop: int) -> "Dataset":
        """The series from place `start` up to `stop`, without copying."""
        sequences, steps = (slice(ends[start], ends[stop]) for ends in self._series_ends)
        names = self.names[start:stop]
        counts = self.sequence_counts[start:stop]
        return self.select(names, counts, self.sequence_names[sequences], self.lengths[sequences], steps)

    def each_series(self) -> Iterator["Dataset"]:
        return (self.between(place, place + 1) for place in range(len(self.names)))

    def take(self, series: np.ndarray) -> "Dataset":
        """The series at these places, which are in order. If they are consecutive, nothing is copied."""
        if series[-1] - series[0] < len(series):
            return self.between(series[0], series[-1] + 1)
        sequences, steps = (ranges(ends[series], ends[series + 1] - ends[series]) for ends in self._series_ends)
        names = [self.names[place] for place in series]
        sequence_names = [self.sequence_names[place] for place in sequences]
        return self.select(names, self.sequence_counts[series], sequence_names, self.lengths[sequences], steps)

    def sequence(self, place: int) -> "Dataset":
        """One sequence as a dataset of one series, which keeps its series' name."""
        owner = self.names[np.searchsorted(self._series_ends[0], place, "right") - 1]
        steps = slice(*self.sequence_ends[place : place + 2])
        return self.select([owner], np.ones(1, np.int64), [self.sequence_names[place]], self.lengths[[place]], steps)

    def sequences(self) -> Iterator["Dataset"]:
        return map(self.sequence, range(len(self.lengths)))

    def where(self, kept: np.ndarray) -> "Dataset":
        """The steps that the mask keeps. Each series must keep some, and a sequence that keeps none is dropped."""
        lengths = np.add.reduceat(kept, starts_of(self.lengths), dtype=np.int64)
        counts = np.add.reduceat(lengths > 0, starts_of(self.sequence_counts), dtype=np.int64)
        names = [name for name, length in zip(self.sequence_names, lengths, strict=True) if length]
        return self.select(self.names, counts, names, lengths[lengths > 0], kept)

    @staticmethod
    def stack(parts: Sequence["Dataset"], **changes: Any) -> "Dataset":
        """Join datasets end to end. They must have the same columns, symbols and covariates."""
        arrays = "sequence_counts", "lengths", *BY_STEP
        joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
        for name in ("names", "sequence_names"):
            joined[name] = [item for part in parts for item in getattr(part, name)]
        if parts[0].covariates:
            values = np.concatenate([part.covariates.values for part in parts if part.covariates])
            joined["covariates"] = Covariates(parts[0].covariate_labels, values)
        return replace(parts[0], **joined | changes)

    def unpadded(self, in_front: bool = False) -> "Dataset":
        """Drop the missing steps that end each sequence. A series with no values keeps one step, to be reported."""
        seen = ~np.isnan(self.values).all(axis=1)
        starts = starts_of(self.lengths)
        if seen[starts].all() and seen[starts + self.lengths - 1].all():
            return self
        kept = np.logical_or.reduceat(seen, starts)
        firsts = starts_of(self.sequence_counts)
        empty = firsts[~np.logical_or.reduceat(kept, firsts)]
        kept[empty] = seen[starts[empty]] = True
        places = np.flatnonzero(seen)
        stops = places[np.searchsorted(places, (starts + self.lengths)[kept]) - 1] + 1
        starts = places[np.searchsorted(places, starts[kept])] if in_front else starts[kept]
        names = [self.sequence_names[place] for place in np.flatnonzero(kept)]
        counts = np.add.reduceat(kept, firsts, dtype=np.int64)
        return self.select(self.names, counts, names, stops - starts, ranges(starts, stops - starts))

    def select(self, names: list[str], counts: Any, sequence_names: list[str], lengths: Any, steps: Any) -> "Dataset":
        """These steps, as the series and sequences that the other arguments describe."""
        by_step = {name: getattr(self, name)[steps] for name in BY_STEP}
        by_step["covariates"] = self.covariates and self.covariates.at(steps)
        return replace(
            self, names=names, sequence_counts=counts, sequence_names=sequence_names, lengths=lengths, **by_step
        )

    def name_at(self, step: int) -> str:
        return self.names[np.searchsorted(self._series_ends[1], step, "right") - 1]

    def locate(self, step: int) -> str:
        name = self.name_at(step)
        if self.conventions.members:
            name = self.sequence_names[np.searchsorted(self.sequence_ends, step, "right") - 1]
        return f"series {name!r}, {self.row_at(step)}"

    def row_at(self, step: int) -> str:
        return f"row {self.rows[step]}" if self.rows[step] >= 0 else "a fitted row"

    def in_alphabet(self, alphabet: list[str]) -> "Dataset":
        """The same data, with its symbols numbered by their places in `alphabet`."""
        if alphabet == self.symbols:
            return self
        places = {symbol: place for place, symbol in enumerate(alphabet)}
        renumbered = np.array([*(places.get(symbol, -1) for symbol in self.symbols or ()), np.nan])
        text = np.isin(self.columns, self.text_columns)
        values = self.values.copy()
        values[:, text] = renumbered[np.nan_to_num(values[:, text], nan=-1).astype(int)]
        for at, column in np.argwhere((values < 0) & text)[:1]:
            symbol = (self.symbols or [])[int(self.values[at, column])]
            raise InputError(f"{self.locate(at)}: {symbol!r} is not in symbols")
        return replace(self, values=values, symbols=alphabet)

    def pooled(self) -> "Dataset":
        several = self.sequence_counts.max() > 1
        members = [("pooled", f"{series}/{sequence}" if several else series) for series, sequence in self.keys]
        return replace(self.keyed(members), conventions=replace(self.conventions, members=self.keys))

    def unpooled(self) -> "Dataset":
        members = self.conventions.members
        return replace(self.keyed(members), conventions=replace(self.conventions, members=None)) if members else self

    def describe(self) -> str:
        shortest = self.lengths.min()
        longest = self.lengths.max()
        lengths = f"{shortest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
        sequences = f" in {len(self.lengths):,} sequences" if len(self.lengths) > len(self.names) else ""
        named = {role: self.reading.get(role) for role in ("series", "sequence", "time")}
        roles = [f"{role} from {name!r}" for role, name in named.items() if isinstance(name, str)]
        kind = "values" if self.symbols is None or self.numeric else f"{len(self.symbols):,} symbols"
        values = f"{kind} from {'each column' if self.reading.get('wide') else listed(list(map(repr, self.columns)))}"
        covariates = list(dict.fromkeys(repr(column) for column, _ in self.covariate_labels if column))
        if covariates:
            values += f", covariates from {listed(covariates)}"
        shape = f"{len(self.names):,} series{sequences} of {lengths} steps ({self.time_step})"
        missing = f"{np.isnan(self.values).mean():.1%} missing"
        return "; ".join([shape, ", ".join([*roles, values]), missing, *self.notes])


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        advice = "if each is a series, add --wide, and if each of an array's rows is, --series 0"
        raise InputError(f"the data has {count:,} value columns, and the limit is {MAX_COLUMNS}; {advice}")


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return lengths.cumsum(dtype=np.int64) - lengths


def ends_of(lengths: np.ndarray) -> np.ndarray:
    """Where each part ends, after a leading 0."""
    return np.append(0, np.cumsum(lengths, dtype=np.int64))


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges of these lengths from these starts, end to end."""
    return (starts - starts_of(lengths)).repeat(lengths) + np.arange(lengths.sum())
