"""Whole draws of the parameters, unpadded."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuhmm.data.dataset import starts_of
from gpuhmm.ragged import parts_of, slices_of

PARAMETER_DRAW = np.dtype([("chain", "i8"), ("sweep", "i8"), ("k", "i8"), ("length", "i8")])


class ParameterDraws(NamedTuple):
    """Each draw's values are its states' parameters, their occupancies, the start row, and the transition rows."""

    draws: np.ndarray = np.zeros(0, PARAMETER_DRAW)
    values: np.ndarray = np.zeros(0)

    @staticmethod
    def lengths(k: np.ndarray, parameter_count: int, ordered: bool) -> np.ndarray:
        return k * (parameter_count + 2 + k * ordered)

    @staticmethod
    def join(parts: Sequence["ParameterDraws"]) -> "ParameterDraws":
        return ParameterDraws(*map(np.concatenate, zip(ParameterDraws(), *parts, strict=True)))

    def select(self, chosen: np.ndarray) -> "ParameterDraws":
        return ParameterDraws(self.draws[chosen], parts_of(self.values, self.draws["length"], chosen))

    def parameters(self, count: int) -> np.ndarray:
        return self._field(0, count).reshape(-1, count)

    def occupancy(self, count: int) -> np.ndarray:
        return self._field(count, 1).astype(np.int32)

    def start(self, count: int) -> np.ndarray:
        return self._field(count + 1, 1).astype(np.float32)

    def transitions(self, count: int) -> np.ndarray:
        return self._field(count + 2, self.draws["k"]).astype(np.float32)

    def _field(self, before: int, each: int | np.ndarray) -> np.ndarray:
        """Both arguments count values for each state."""
        k = self.draws["k"]
        return slices_of(self.values, starts_of(self.draws["length"]) + k * before, k * each)
