"""Where each chain's steps, lanes and segments lie in a backend's arrays."""

import hashlib

import numpy as np

from gpuhmm.backends.layout import CHAIN, FREE, LANE, SEGMENT, START_GROUPS, STRIDE
from gpuhmm.batches import plan
from gpuhmm.data.dataset import ranges, starts_of

KEY_STEP = np.uint64(0x9E3779B97F4A7C15)  # odd, so a series' chains all get different keys


class Layout:
    """Chains, each given by the index of its series and its number within it. Every series must have a chain."""

    def __init__(
        self,
        names: list[str],
        sequences: list[np.ndarray],
        series: np.ndarray,
        numbers: np.ndarray,
        seed: int,
        cut: bool,
    ) -> None:
        """`sequences` holds each series' lengths. Long ones can be `cut` only where there is a path to hold."""
        lengths = np.concatenate(sequences)
        counts = np.array(list(map(len, sequences)))
        padded = (lengths // STRIDE + 1) * STRIDE
        spans = np.add.reduceat(padded, starts_of(counts))
        self.places = ranges(starts_of(padded), lengths)  # of the steps among the padded rows
        self._row_count = int(spans.sum())

        self.numbers = numbers
        self.chains = np.zeros(len(series), CHAIN)
        keys = np.array([series_key(seed, name) for name in names], np.uint64)[series]
        self.chains["key"] = _chain_keys(keys, numbers)
        self.starting_keys = _chain_keys(keys, numbers % START_GROUPS)
        self.chains["series"] = series
        self.chains["number"] = np.arange(len(series))
        self.chains["values"] = starts_of(spans)[series]
        self.chains["span"] = spans[series]
        self.chains["path"] = starts_of(spans[series])
        self.chains["sequences"] = counts[series]

        owned = ranges(starts_of(counts)[series], counts[series])
        owners = np.repeat(self.chains["number"], counts[series])
        self.lanes = self._lanes(owners, starts_of(padded)[owned] - self.chains["values"][owners], lengths[owned], cut)
        self.segments = self._segments()

    def _lanes(self, owners: np.ndarray, starts: np.ndarray, lengths: np.ndarray, cut: bool) -> np.ndarray:
        """The lanes of each chain's sequences. Until a sweep makes the cuts, a sequence's first lane has all of it."""
        counts = 1 + plan.cuts_in(lengths) * cut
        lanes = np.zeros(counts.sum(), LANE)
        fields = {"chain": owners, "sequence_start": starts, "sequence_length": lengths, "cuts": counts - 1}
        for name, values in fields.items():
            lanes[name] = np.repeat(values, counts)
        lanes["stretch"] = ranges(0 * counts, counts)
        lanes["first_state"] = lanes["next_state"] = FREE
        lanes["start"] = lanes["sequence_start"]
        lanes["length"] = lanes["sequence_length"] * (lanes["stretch"] == 0)
        self.chains["lanes"] = np.bincount(lanes["chain"])
        self.chains["first_lane"] = starts_of(self.chains["lanes"])
        return lanes

    def _segments(self) -> np.ndarray:
        spans = self.chains["span"]
        steps = plan.segment_steps(spans)
        self.chains["segments"] = counts = -(-spans // steps)
        self.chains["first_segment"] = starts_of(counts)
        segments = np.zeros(counts.sum(), SEGMENT)
        segments["chain"] = owners = np.repeat(self.chains["number"], counts)
        segments["start"] = ranges(0 * counts, counts) * steps[owners]
        segments["stop"] = np.minimum(segments["start"] + steps[owners], spans[owners])
        return segments

    def pad(self, steps: list[np.ndarray]) -> np.ndarray:
        """Each series' rows, end to end, with missing rows between the sequences."""
        rows = np.full((self._row_count, steps[0].shape[1]), np.nan, np.float32)
        rows[self.places] = np.concatenate(steps, dtype=np.float32)
        return rows


def _chain_keys(series_keys: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return (series_keys + numbers.astype(np.uint64) * KEY_STEP).view(np.int64)


def series_key(seed: int, name: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest(), "little")
