"""Parameter draws, unpadded."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuhmm.data.dataset import ends_of, starts_of
from gpuhmm.ragged import copy_slices, parts_of, slices_of

PARAMETER_DRAW = np.dtype([("chain", "i8"), ("sweep", "i8"), ("k", "i8"), ("length", "i8")])


class ParameterDraws(NamedTuple):
    """Each draw's values are its states' parameters, their occupancies, the start row, and the transition rows.

    Where members vary, their table of effects comes last.
    """

    draws: np.ndarray = np.zeros(0, PARAMETER_DRAW)
    values: np.ndarray = np.zeros(0)

    @staticmethod
    def lengths(k: np.ndarray, parameter_count: int, ordered: bool) -> np.ndarray:
        return k * (parameter_count + 2 + k * ordered)

    @staticmethod
    def join(parts: Sequence["ParameterDraws"]) -> "ParameterDraws":
        return ParameterDraws(*map(np.concatenate, zip(ParameterDraws(), *parts, strict=True)))

    @staticmethod
    def select_from(parts: Sequence["ParameterDraws"], chosen: np.ndarray) -> "ParameterDraws":
        """The draws at some indices of the joined parts. The values are large, so they are copied only once."""
        draws = np.concatenate([part.draws for part in parts])[chosen]
        values = np.empty(draws["length"].sum())
        places = starts_of(draws["length"])
        first = 0
        for part in parts:
            own = (first <= chosen) & (chosen < first + len(part.draws))
            starts = starts_of(part.draws["length"])[chosen[own] - first]
            copy_slices(part.values, starts, draws["length"][own], values, places[own])
            first += len(part.draws)
        return ParameterDraws(draws, values)

    def select(self, chosen: np.ndarray) -> "ParameterDraws":
        return ParameterDraws(self.draws[chosen], parts_of(self.values, self.draws["length"], chosen))

    def widened(self, count: int, wanted: int) -> "ParameterDraws":
        """With each state's parameters padded with zeros."""
        if count == wanted:
            return self
        return self.with_parameters(count, np.pad(self.parameters(count), ((0, 0), (0, wanted - count))))

    def with_parameters(self, count: int, parameters: np.ndarray) -> "ParameterDraws":
        """With these parameters in place of the `count` that each state has."""
        draws = self.draws.copy()
        k = self.draws["k"]
        rest = draws["length"] - count * k
        own = parameters.shape[1] * k
        values = np.append(parameters, slices_of(self.values, starts_of(draws["length"]) + count * k, rest))
        draws["length"] = own + rest
        interleaved = np.arange(2 * len(k)).reshape(2, -1).T.ravel()
        return ParameterDraws(draws, parts_of(values, np.append(own, rest), interleaved))

    def by_member(self, members: np.ndarray, chains: int) -> Iterator["ParameterDraws"]:
        """The draws must be in order."""
        ends = ends_of(self.draws["length"])
        for start, stop in np.searchsorted(self.draws["chain"], chains * np.column_stack([members, members + 1])):
            yield ParameterDraws(self.draws[start:stop], self.values[ends[start] : ends[stop]])

    def parameters(self, count: int) -> np.ndarray:
        return self._field(0, count).reshape(-1, count)

    def occupancy(self, count: int) -> np.ndarray:
        return self._field(count, 1).astype(np.int32)

    def start(self, count: int) -> np.ndarray:
        return self._field(count + 1, 1).astype(np.float32)

    def transitions(self, count: int) -> np.ndarray:
        return self._field(count + 2, self.draws["k"]).astype(np.float32)

    def effects(self, count: int, ordered: bool) -> np.ndarray:
        """[draw, entry], for the draws of one series."""
        before = self.lengths(self.draws["k"], count, ordered)
        found = slices_of(self.values, starts_of(self.draws["length"]) + before, self.draws["length"] - before)
        return found.reshape(len(before), -1)

    def _field(self, before: int, each: int | np.ndarray) -> np.ndarray:
        """Both arguments count values for each state."""
        k = self.draws["k"]
        return slices_of(self.values, starts_of(self.draws["length"]) + k * before, k * each)
