"""Ragged series, stored end to end."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuhmm.errors import InputError

MAX_SERIES_STEPS = 100_000_000
MAX_COLUMNS = 64


class Series(NamedTuple):
    name: str
    values: np.ndarray  # [step, column]
    starts: np.ndarray  # of its sequences
    rows: np.ndarray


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

    def __post_init__(self) -> None:
        if not self.names:
            raise InputError("the data holds no observations")
        if not 1 <= len(self.columns) <= MAX_COLUMNS:
            raise InputError(f"the data has {len(self.columns)} value columns; the limit is 1 to {MAX_COLUMNS}")
        if (longest := self.series_lengths.max()) > MAX_SERIES_STEPS:
            raise InputError(f"a series has {longest:,} steps; the limit is {MAX_SERIES_STEPS:,}")

    @property
    def series_lengths(self) -> np.ndarray:
        return np.add.reduceat(self.lengths, starts_of(self.sequence_counts))

    def series(self) -> list[Series]:
        bounds = np.append(starts_of(self.lengths), len(self.values))
        found = []
        for name, first, count in zip(self.names, starts_of(self.sequence_counts), self.sequence_counts, strict=True):
            steps = slice(bounds[first], bounds[first + count])
            found.append(
                Series(name, self.values[steps], bounds[first : first + count] - steps.start, self.rows[steps])
            )
        return found

    def pooled(self) -> "Dataset":
        owners = np.repeat(self.names, self.sequence_counts)
        several = self.sequence_counts.max() > 1
        names = [
            f"{owner}/{own}" if several else str(owner) for owner, own in zip(owners, self.sequence_names, strict=True)
        ]
        return replace(self, names=["pooled"], sequence_counts=np.array([len(names)]), sequence_names=names)

    def describe(self) -> str:
        shortest, longest = self.lengths.min(), self.lengths.max()
        lengths = f"{shortest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
        sequences = f" in {len(self.lengths):,} sequences" if len(self.lengths) > len(self.names) else ""
        return (
            f"{len(self.names):,} series{sequences} of {lengths} steps ({self.time_step}); "
            f"values: {', '.join(self.columns)}; {np.isnan(self.values).mean():.1%} missing"
        )


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths, dtype=np.int64) - lengths


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges of these lengths from these starts, end to end."""
    return np.repeat(starts - starts_of(lengths), lengths) + np.arange(lengths.sum())
