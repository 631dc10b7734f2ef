"""Keeps every chain in a slot and a block that fit its number of states.

A chain's matrices and parameters live in a slot of shared arrays, and its lanes join a block of some capacity. Both
allow a little more than its recent K. The scheduler looks only every so many sweeps; a chain that outgrows either waits
for it, while the others go on. None of this has any bearing on a chain's draws.
"""

from collections import deque

import numpy as np

from gpuhmm.backends import layout as memory_layout
from gpuhmm.backends.layout import FINISHED, KEPT_BLOCKS, MAX_STATES, PROPOSAL, RECORD_BLOCKS, SLOT, SWEEPING, WAITING
from gpuhmm.backends.ops import Block, Op, Workspace
from gpuhmm.backends.transitions.slopes import sum_count
from gpuhmm.batches import plan
from gpuhmm.batches.layout import Layout
from gpuhmm.data.dataset import starts_of

ROOM_STEP = 8  # rooms are multiples of this, so that a chain seldom has to move
SLACK = 4  # the slots are packed again when they take this many times the space needed
REMEMBERED = 4  # looks, over which a chain's recent K is its largest


class Scheduler:
    def __init__(self, workspace: Workspace, layout: Layout, chains: np.ndarray, ops: tuple[Op, ...]) -> None:
        """`chains` are the layout's, filled in. `ops` are their sweep's, if they do more than draw paths."""
        self.workspace = workspace
        self.chains = chains  # as of the last look
        self.overflowed = np.zeros(len(chains), bool)  # their series needed more than MAX_STATES
        self.extent = {"cells": (0, 0), "states": (0, 0)}  # the part of the arrays that the slots take
        family = workspace.family
        segments = layout.segments
        self._replacements = plan.launches(chains, layout.lanes, family)
        steps = plan.most_steps(layout.lanes)
        self._lanes = np.argsort(-steps, kind="stable").astype(np.int32)
        self._lane_chains = layout.lanes["chain"][self._lanes]
        self._lane_steps = steps[self._lanes]
        self._proposing = bool(chains["attempts"].any())
        self._growing = Op.CHECK_ROOM in ops
        self._gathering = Op.GATHER_STATISTICS in ops
        self._keeping = Op.UPDATE_ROWS in ops
        by_segment = self._proposing or (self._gathering and family.expansion_count > 0) or Op.UPDATE_SLOPES in ops
        self._segment_steps = (segments["stop"] - segments["start"])[: len(segments) * by_segment]
        self._peaks: deque[np.ndarray] = deque(maxlen=REMEMBERED)
        self._blocks = np.zeros(0, np.int64)  # of each chain; after the last for those that have finished

        workspace.set(chain_count=len(chains), segment_count=len(segments), part_count=len(family.parts))
        workspace.write("lanes", layout.lanes)
        workspace.write("segments", segments)
        workspace.write("proposals", np.zeros(len(chains), PROPOSAL))
        workspace.write("parts", np.array(family.parts))
        if self._gathering and family.most_missing:
            workspace.reserve("completed", int(chains["span"].sum(dtype=np.int64)) * family.feature_count)
        if Op.UPDATE_SLOPES in ops:
            cells = int(chains["k"][0]) ** 2 * (len(segments) + RECORD_BLOCKS * len(chains))
            workspace.reserve("slope_sums", cells * sum_count(family.slope_count))
        self._fit(placed=False)
        workspace.compile_ahead(self._launches(ops))

    def _launches(self, ops: tuple[Op, ...]) -> list[Op]:
        return [launch for op in ops for launch in self._replacements.get(op, [op])]

    @property
    def sweeps_left(self) -> np.ndarray:
        return np.where(self.overflowed, 0, self.chains["until"] - self.chains["sweep"])

    def run(self, *ops: Op, passes: int = 1) -> None:
        """`chains` is then out of date until the next look."""
        self.workspace.run(self._launches(ops), passes)

    def sweep(self, ops: tuple[Op, ...], passes: int) -> None:
        self.launch(ops, passes)
        self.look()

    def launch(self, ops: tuple[Op, ...], passes: int) -> None:
        """Each chain makes that many sweeps, unless it finishes or has to wait."""
        self.run(*ops, Op.ADVANCE, passes=passes)

    def look(self) -> None:
        """Read the chains, and give each the room and the block that it needs."""
        self.chains = chains = self.workspace.read("chains", len(self.chains))
        if (too_many := (chains["k"] > MAX_STATES) & ~self.overflowed).any():
            self.overflowed |= np.isin(chains["series"], chains["series"][too_many])
            chains["idle"][self.overflowed] = FINISHED
        self._fit(placed=True)

    def update(self) -> None:
        """Send `chains` to the backend after a change to it."""
        self._arrange()
        self.workspace.write("chains", self.chains)

    def finish_at(self, sweeps: int | np.ndarray) -> None:
        self.chains["until"] = sweeps
        self.chains["idle"][self.chains["idle"] != WAITING] = SWEEPING
        self.chains["idle"][self.sweeps_left <= 0] = FINISHED
        self.update()

    @property
    def least_left(self) -> int:
        """The sweeps that the furthest chain has not begun."""
        return int((self.sweeps_left - (self.chains["idle"] == WAITING))[~self.overflowed].min())

    def _fit(self, placed: bool) -> None:
        chains = self.chains
        self._peaks.append(np.maximum(chains["peak"], chains["k"]))
        recent = np.where(self.overflowed, chains["k_plus"], np.max(self._peaks, axis=0))
        wanted = np.minimum(recent + self.workspace.headroom * self._growing, MAX_STATES).astype(np.int64)
        spare = memory_layout.SPARE_STATES * self._proposing
        rooms = (wanted + (spare + ROOM_STEP - 1)) & -ROOM_STEP
        start, stop = self.extent["states"]
        if (recent + spare > chains["room"]).any() or stop - start > SLACK * (rooms.sum() + len(rooms)):
            self._lay_out(rooms, placed)
        capacities = np.array(self.workspace.capacities)
        chains["limit"] = np.minimum(capacities[np.searchsorted(capacities, wanted)], chains["room"] - spare)
        chains["peak"] = 0
        self.update()

    def _lay_out(self, rooms: np.ndarray, placed: bool) -> None:
        """New slots go before the old ones if they fit there, and else after, so that chains can move in parallel."""
        slots = np.zeros(len(rooms), SLOT)
        slots["room"] = rooms
        cells = rooms if self.workspace.args["mixture"][0] else rooms * (rooms + 1)
        for field, needs in (("cells", cells), ("states", rooms + 1)):
            start, stop = self.extent[field]
            start = 0 if needs.sum() <= start else stop
            slots[field] = start + starts_of(needs)
            self.extent[field] = start, start + int(needs.sum())
        for field, widths in self._slotted_arrays().items():
            for name, width in widths.items():
                self.workspace.reserve(name, self.extent[field][1] * width, keep=True)
        if placed:
            self.workspace.write("slots", slots)
            self.run(Op.MOVE_CHAINS)
        for field in SLOT.names:
            self.chains[field] = slots[field]
        self._lay_out_segments(rooms)

    def _slotted_arrays(self) -> dict[str, dict[str, int]]:
        """For each field of a slot, the arrays that it indexes and their entries for each index."""
        family = self.workspace.family
        matrices = {"counts": 1, "rows": 1, "log_rows": 1, "kept": KEPT_BLOCKS * self._keeping}
        widths = {"parameters": family.parameter_count, "coefficients": family.coefficient_count}
        widths |= {"statistics": family.statistic_count, "margins": 1}
        widths["expansions"] = RECORD_BLOCKS * family.expansion_count * self._gathering
        return {"cells": matrices, "states": widths}

    def _lay_out_segments(self, rooms: np.ndarray) -> None:
        """Nothing in these arrays has to last from one look to the next."""
        segments = self.chains["segments"].astype(np.int64)
        states = np.where(segments > 1, rooms * self._gathering, 2 * self._proposing)
        sizes = {
            "sums": states * self.workspace.family.statistic_count,
            "tallies": memory_layout.TALLY_FIELDS * rooms * self._proposing,
            "partials": (rooms + 1) * self.workspace.family.expansion_count * self._gathering,
        }
        for name, size in sizes.items():
            self.chains[name] = starts_of((segments + 1) * size)
            self.workspace.reserve(name, int(((segments + 1) * size).sum()))

    def _arrange(self) -> None:
        capacities = self.workspace.capacities
        finished = self.chains["idle"] == FINISHED
        blocks = np.where(finished, len(capacities), np.searchsorted(capacities, self.chains["limit"]))
        if np.array_equal(blocks, self._blocks):
            return
        self._blocks = blocks
        of_lanes = blocks.astype(np.uint8)[self._lane_chains]
        stops = np.cumsum(np.bincount(of_lanes, minlength=len(capacities)))[: len(capacities)].tolist()
        order = np.argsort(of_lanes, kind="stable")[: stops[-1]]
        used = [Block(*span) for span in zip(capacities, [0, *stops], stops, strict=False) if span[1] < span[2]]
        self.workspace.set(lane_count=len(order))
        self.workspace.write("order", self._lanes[order])
        self.workspace.arrange(used, self._lane_steps[order], self._segment_steps)
