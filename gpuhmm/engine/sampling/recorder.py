"""Tells a batch's chains which sweeps to record, and fetches their draws many sweeps at a time."""

import numpy as np

from gpuhmm.backends.layout import SETTLING_DRAWS
from gpuhmm.batches.scheduler import Scheduler
from gpuhmm.compiling import compiled
from gpuhmm.engine.sampling.chain_state import effect_counts
from gpuhmm.engine.sampling.parameter_draws import PARAMETER_DRAW, ParameterDraws
from gpuhmm.ragged import slices_of
from gpuhmm.settings import Stage

HELD_DRAWS = 256
HELD_SHARE = 16  # parameters are fetched before they can fill this fraction of the memory
MOST_KEPT = 1 << 28  # values, so that their places fit in an int32

# The sweeps that a chain records, and those whose parameters it keeps.
SCHEDULE = np.dtype([(name, "i8") for name in ("first_draw", "draw_every", "first_keep", "keep_every")])


def schedules(stages: list[Stage]) -> np.ndarray:
    return np.array([(draws.start, draws.step, kept.start, kept.step) for draws, kept in stages], SCHEDULE)


class Recorder:
    def __init__(
        self, scheduler: Scheduler, schedule: np.ndarray, numbers: np.ndarray, trace: np.ndarray, columns: np.ndarray
    ) -> None:
        """The batch's chains have these schedules and numbers, and fill these columns of `trace`, [draw, chain]."""
        self.parameter_draws: list[ParameterDraws] = []
        self._scheduler = scheduler
        self._workspace = scheduler.workspace
        self._schedule = schedule
        self._numbers = numbers
        self._trace = trace
        self._columns = columns
        self._most_kept = min(self._workspace.memory / (8 * HELD_SHARE), MOST_KEPT)
        self._promised = 0  # of the parameter draws: the most that the sweeps since the last fetch can have taken
        self._room = 0  # for them
        chains = scheduler.chains
        self._effects = effect_counts(chains, self._workspace.family)
        for kind in ("draw", "keep"):
            # A chain counts its sweeps from 0, after the settling draws, and a schedule counts them from 1.
            first = schedule[f"first_{kind}"] + SETTLING_DRAWS - 1
            every = schedule[f"{kind}_every"]
            chains[f"next_{kind}"] = first + _passed(first, every, chains["sweep"]) * every
            chains[f"{kind}_every"] = every
        for name in ("trace", "places"):
            self._workspace.reserve(name, min(HELD_DRAWS, len(trace)) * len(numbers))
        self._clear()

    def make_room(self, passes: int) -> int:
        """Make room for the draws of so many more sweeps, or of as many as fit. Returns that number of sweeps."""
        while (needed := self._most_values(passes)) > self._most_kept and passes > 1:
            passes //= 2
        if self._scheduler.chains["recorded"].max() + passes > HELD_DRAWS or self._promised + needed > self._room:
            self.fetch()
            self._room = int(max(needed, min(self._most_values(HELD_DRAWS), self._most_kept)))
        self._promised += needed
        self._workspace.reserve("parameter_draws", self._room)
        return passes

    def fetch(self) -> None:
        chains = self._scheduler.chains
        schedule = self._schedule
        if not (count := int(chains["recorded"].max()) * len(chains)):
            return
        next_row = (chains["next_draw"] - SETTLING_DRAWS + 1 - schedule["first_draw"]) // schedule["draw_every"]
        first_row = next_row - chains["recorded"]
        draws = self._workspace.peek("trace", count)
        places = self._workspace.peek("places", count)
        recorded = chains["recorded"].astype(np.int64)
        entries = _file_draws(_words(draws), places, recorded, first_row, self._columns, _words(self._trace))
        if len(entries):
            slots, owners = np.divmod(entries, len(chains))
            rows = first_row[owners] + slots
            starts = places[entries].astype(np.int64)
            found = np.zeros(len(entries), PARAMETER_DRAW)
            found["chain"] = self._numbers[owners]
            found["sweep"] = schedule["first_draw"][owners] + rows * schedule["draw_every"][owners]
            found["k"] = draws["k"][entries]
            found["length"] = lengths = self._lengths(found["k"]) + self._effects[owners]
            values = self._workspace.peek("parameter_draws", int(lengths.sum()))
            self.parameter_draws.append(ParameterDraws(found, slices_of(values, starts, lengths)))
        self._clear()

    def _clear(self) -> None:
        self._scheduler.chains["recorded"] = self._promised = 0
        self._scheduler.update()
        self._workspace.write("parameter_draws_length", np.zeros(1))

    def _most_values(self, passes: int) -> int:
        chains = self._scheduler.chains
        keeps = _passed(chains["next_keep"], chains["keep_every"], chains["sweep"] + passes)
        return int(keeps @ (self._lengths(chains["limit"].astype(np.int64)) + self._effects))

    def _lengths(self, k: np.ndarray) -> np.ndarray:
        return ParameterDraws.lengths(k, self._workspace.family.parameter_count, not self._workspace.args["mixture"][0])


def _words(draws: np.ndarray) -> np.ndarray:
    """View each draw as 64-bit words along a new last axis, which compiled code can copy."""
    return draws[..., None].view(np.int64)


@compiled
def _file_draws(
    draws: np.ndarray,
    places: np.ndarray,
    recorded: np.ndarray,
    first_row: np.ndarray,
    columns: np.ndarray,
    trace: np.ndarray,
) -> np.ndarray:
    """Copy each chain's draws into its column of the trace. Returns the entries of those that kept their parameters."""
    keeps = np.empty(len(draws), np.int64)
    count = 0
    for slot in range(recorded.max()):
        for chain in range(len(recorded)):
            if slot < recorded[chain]:
                entry = slot * len(recorded) + chain
                for word in range(draws.shape[1]):
                    trace[first_row[chain] + slot, columns[chain], word] = draws[entry, word]
                keeps[count] = entry
                count += places[entry] >= 0
    return keeps[:count]


def _passed(first: np.ndarray, every: np.ndarray, sweep: np.ndarray) -> np.ndarray:
    """How many of first, first + every, ... come before `sweep`."""
    return np.maximum(-((first - sweep) // every), 0)
