"""Series, encoded for a model and laid out as the operations read them."""

import hashlib
from dataclasses import dataclass

import numpy as np

from gpuhmm.backends.layout import CHAIN, LANE, STRIDE
from gpuhmm.data.dataset import Dataset, ranges, starts_of
from gpuhmm.emissions.family import Encoded, SeriesError
from gpuhmm.models import Model

KEY_STEP = np.uint64(0x9E3779B97F4A7C15)  # odd, so a series' chains all get different keys


@dataclass(frozen=True)
class Member:
    index: int  # in the dataset
    name: str
    lengths: np.ndarray  # of its sequences
    encoded: Encoded


def encode(dataset: Dataset, model: Model) -> tuple[list[Member], dict[int, str]]:
    """The series that can be fitted, and why each of the others can't."""
    members, failures = [], {}
    for index, series in enumerate(dataset.series()):
        try:
            if np.isnan(series.values).all():
                raise SeriesError("it has no observed value")
            if (infinite := np.isinf(series.values).any(axis=1)).any():
                raise SeriesError(f"row {series.rows[infinite.argmax()]} holds an infinity")
            encoded = model.emission.encode(series, dataset, model.ordered)
            members.append(Member(index, series.name, np.diff(series.starts, append=len(series.values)), encoded))
        except SeriesError as error:
            failures[index] = str(error)
    return members, failures


class Batch:
    """Chain c of member m is chain m·chains + c."""

    def __init__(self, members: list[Member], chains: int, seed: int) -> None:
        self.members, self.chains_each = members, chains
        lengths = np.concatenate([member.lengths for member in members])
        counts = np.array([len(member.lengths) for member in members])
        padded = (lengths // STRIDE + 1) * STRIDE
        spans = np.add.reduceat(padded, starts_of(counts))
        self.places = ranges(starts_of(padded), lengths)  # of the members' steps among the padded rows
        self.row_count = int(spans.sum())

        series = np.repeat(np.arange(len(members)), chains)
        self.numbers = np.tile(np.arange(chains), len(members))  # of the chains, within their series
        self.chains = np.zeros(len(series), CHAIN)
        keys = np.array([series_key(seed, member.name) for member in members], np.uint64)
        self.chains["key"] = (keys[series] + self.numbers.astype(np.uint64) * KEY_STEP).view(np.int64)
        self.chains["series"], self.chains["values"] = series, starts_of(spans)[series]
        self.chains["number"], self.chains["collapsible"] = np.arange(len(series)), self.stacked("collapsible")[series]
        self.chains["span"], self.chains["path"] = spans[series], starts_of(spans[series])
        self.chains["lanes"], self.chains["first_lane"] = counts[series], starts_of(counts[series])

        sequences = ranges(starts_of(counts)[series], counts[series])
        self.lanes = np.zeros(len(sequences), LANE)
        self.lanes["chain"] = np.repeat(np.arange(len(series)), counts[series])
        self.lanes["start"] = starts_of(padded)[sequences] - self.chains["values"][self.lanes["chain"]]
        self.lanes["length"] = lengths[sequences]

    def padded(self, field: str) -> np.ndarray:
        """A field of `Encoded` that has a row a step, with missing rows between the sequences."""
        steps = np.concatenate([getattr(member.encoded, field) for member in self.members], dtype=np.float32)
        rows = np.full((self.row_count, steps.shape[1]), np.nan, np.float32)
        rows[self.places] = steps
        return rows

    def stacked(self, field: str) -> np.ndarray:
        return np.array([getattr(member.encoded, field) for member in self.members])


def series_key(seed: int, name: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest(), "little")
