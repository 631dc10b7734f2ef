"""Tells a batch's chains which sweeps to record, and fetches their draws many sweeps at a time."""

import numpy as np

from gpuhmm.backends.layout import SETTLING_DRAWS
from gpuhmm.engine.sampling.parameter_draws import PARAMETER_DRAW, ParameterDraws
from gpuhmm.engine.sampling.scheduler import Scheduler
from gpuhmm.engine.sampling.settings import Stage
from gpuhmm.ragged import slices_of

HELD_DRAWS = 256
HELD_SHARE = 16  # parameters are fetched before they can fill this fraction of the memory
MOST_KEPT = 1 << 28  # values, so that their places fit in an int32

# The sweeps that a chain records, and those whose parameters it keeps.
SCHEDULE = np.dtype([(name, "i8") for name in ("first_draw", "draw_every", "first_keep", "keep_every")])


def schedules(stages: list[Stage]) -> np.ndarray:
    return np.array(
        [(draws.start, draws.step, parameter_draws.start, parameter_draws.step) for draws, parameter_draws in stages],
        SCHEDULE,
    )


class Recorder:
    def __init__(
        self, scheduler: Scheduler, schedule: np.ndarray, numbers: np.ndarray, trace: np.ndarray, columns: np.ndarray
    ) -> None:
        """The batch's chains have these schedules and numbers, and fill these columns of `trace`, [draw, chain]."""
        self.parameter_draws: list[ParameterDraws] = []
        self._scheduler, self._workspace, self._schedule = scheduler, scheduler.workspace, schedule
        self._numbers, self._trace, self._columns = numbers, trace, columns
        self._most_kept = min(self._workspace.memory / (8 * HELD_SHARE), MOST_KEPT)
        self._promised = 0  # of the parameter draws: the most that the sweeps since the last fetch can have taken
        chains = scheduler.chains
        for kind in ("draw", "keep"):
            # A chain counts its sweeps from 0, after the settling draws, and a schedule counts them from 1.
            first, every = schedule[f"first_{kind}"] + SETTLING_DRAWS - 1, schedule[f"{kind}_every"]
            chains[f"next_{kind}"] = first + _passed(first, every, chains["sweep"]) * every
            chains[f"{kind}_every"] = every
        for name in ("trace", "places"):
            self._workspace.reserve(name, min(HELD_DRAWS, len(trace)) * len(numbers))
        self._clear()

    def make_room(self, passes: int) -> int:
        """For so many more sweeps, or as many as there can be room for, which it returns."""
        while (needed := self._most_values(passes)) > self._most_kept and passes > 1:
            passes //= 2
        if self._scheduler.chains["recorded"].max() + passes > HELD_DRAWS or self._promised + needed > self._most_kept:
            self.fetch()
        self._promised += needed
        self._workspace.reserve("parameter_draws", self._promised, keep=True)
        return passes

    def fetch(self) -> None:
        chains, schedule = self._scheduler.chains, self._schedule
        held = np.arange(chains["recorded"].max())[:, None] < chains["recorded"]
        if not held.size:
            return
        slots, owners = np.nonzero(held)
        first_row = (chains["next_draw"] - SETTLING_DRAWS + 1 - schedule["first_draw"]) // schedule["draw_every"]
        rows = (first_row - chains["recorded"])[owners] + slots
        whole = f"V{self._trace.itemsize}"  # NumPy copies structures a field at a time
        draws, places = self._workspace.peek("trace", held.size), self._workspace.peek("places", held.size)
        self._trace.view(whole)[rows, self._columns[owners]] = draws.view(whole)[held.ravel()]
        if len(keeps := np.flatnonzero(places[held.ravel()] >= 0)):
            owners, entries = owners[keeps], slots[keeps] * len(chains) + owners[keeps]
            sweeps = schedule["first_draw"][owners] + rows[keeps] * schedule["draw_every"][owners]
            self.parameter_draws.append(self._fetch_parameters(owners, sweeps, draws["k"][entries], places[entries]))
        self._clear()

    def _fetch_parameters(
        self, owners: np.ndarray, sweeps: np.ndarray, k: np.ndarray, places: np.ndarray
    ) -> ParameterDraws:
        draws = np.zeros(len(owners), PARAMETER_DRAW)
        draws["chain"], draws["sweep"], draws["k"] = self._numbers[owners], sweeps, k
        draws["length"] = lengths = self._lengths(draws["k"])
        return ParameterDraws(
            draws,
            slices_of(self._workspace.peek("parameter_draws", int(lengths.sum())), places.astype(np.int64), lengths),
        )

    def _clear(self) -> None:
        self._scheduler.chains["recorded"] = self._promised = 0
        self._scheduler.update()
        self._workspace.write("parameter_draws_length", np.zeros(1))

    def _most_values(self, passes: int) -> int:
        chains = self._scheduler.chains
        keeps = _passed(chains["next_keep"], chains["keep_every"], chains["sweep"] + passes)
        return int(keeps @ self._lengths(chains["limit"].astype(np.int64)))

    def _lengths(self, k: np.ndarray) -> np.ndarray:
        return ParameterDraws.lengths(k, self._workspace.family.parameter_count, not self._workspace.args["mixture"][0])


def _passed(first: np.ndarray, every: np.ndarray, sweep: np.ndarray) -> np.ndarray:
    """How many of first, first + every, ... come before `sweep`."""
    return np.maximum(-((first - sweep) // every), 0)
