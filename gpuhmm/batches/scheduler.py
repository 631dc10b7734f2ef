"""Keeps every chain in a slot and a block that fit its number of states.

A chain's matrices and parameters live in a slot of shared arrays, and its lanes join a block of some capacity. Both
allow a little more than its recent K. The scheduler looks only every so many sweeps; a chain that outgrows either waits
for it, while the others go on. None of this has any bearing on a chain's draws.
"""

from collections import deque

import numpy as np

from gpuhmm.backends.layout import (
    FINISHED,
    KEPT_BLOCKS,
    MAX_STATES,
    PROPOSAL,
    RECORD_BLOCKS,
    SLOT,
    SPARE_STATES,
    SWEEPING,
    TALLY_FIELDS,
    WAITING,
)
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
        self._launches, lanes, segments = (
            plan.Launches(chains, layout.lanes, workspace.family),
            layout.lanes,
            layout.segments,
        )
        self._lanes = np.argsort(-plan.most_steps(lanes), kind="stable").astype(np.int32)
        self._lane_chains, self._lane_steps = lanes["chain"][self._lanes], plan.most_steps(lanes)[self._lanes]
        self._proposing, self._growing = bool(chains["attempts"].any()), Op.CHECK_ROOM in ops
        self._gathering, self._keeping, driven = (
            op in ops for op in (Op.GATHER_STATISTICS, Op.UPDATE_ROWS, Op.UPDATE_SLOPES)
        )
        self._dealt = segments["stop"] - segments["start"]
        self._dealt = self._dealt[
            : len(segments) * (self._proposing or self._gathering and workspace.family.expansion_count > 0 or driven)
        ]
        self._mixture = bool(workspace.args["mixture"][0])
        self._peaks: deque[np.ndarray] = deque(maxlen=REMEMBERED)
        self._blocks = np.zeros(0, np.int64)  # of each chain; after the last for those that have finished

        workspace.set(chain_count=len(chains), segment_count=len(segments))
        for name, values in {
            "lanes": lanes,
            "segments": segments,
            "proposals": np.zeros(len(chains), PROPOSAL),
        }.items():
            workspace.write(name, values)
        workspace.write("parts", np.array(workspace.family.parts))
        workspace.set(part_count=len(workspace.family.parts))
        if self._gathering and workspace.family.most_missing:
            workspace.reserve("completed", int(chains["span"].sum(dtype=np.int64)) * workspace.family.feature_count)
        if driven:
            cells = int(chains["k"][0]) ** 2 * (len(segments) + RECORD_BLOCKS * len(chains))
            workspace.reserve("slope_sums", cells * sum_count(workspace.family.slope_count))
        self._fit(placed=False)
        workspace.compile_ahead(self._launches.of(ops))

    @property
    def sweeps_left(self) -> np.ndarray:
        return np.where(self.overflowed, 0, self.chains["until"] - self.chains["sweep"])

    def run(self, *ops: Op, passes: int = 1) -> None:
        """`chains` is then out of date until the next look."""
        self.workspace.run(self._launches.of(ops), passes)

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
        """After a change to `chains`."""
        self._arrange()
        self.workspace.write("chains", self.chains)

    def finish_at(self, sweeps: int | np.ndarray) -> None:
        chains = self.chains
        chains["until"] = sweeps
        chains["idle"] = np.where(
            self.sweeps_left <= 0, FINISHED, np.where(chains["idle"] == WAITING, WAITING, SWEEPING)
        )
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
        spare = SPARE_STATES * self._proposing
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
        for field, needs in (("cells", rooms if self._mixture else rooms * (rooms + 1)), ("states", rooms + 1)):
            (start, stop), total = self.extent[field], int(needs.sum())
            start = 0 if total <= start else stop
            slots[field], self.extent[field] = start + starts_of(needs), (start, start + total)
        for name, (field, width) in self._slotted_arrays().items():
            self.workspace.reserve(name, self.extent[field][1] * width, keep=True)
        if placed:
            self.workspace.write("slots", slots)
            self.run(Op.MOVE_CHAINS)
        for field in SLOT.names:
            self.chains[field] = slots[field]
        self._lay_out_segments(rooms)

    def _slotted_arrays(self) -> dict[str, tuple[str, int]]:
        """The arrays that hold slots: the slot's field that indexes each, and its entries for each index."""
        family = self.workspace.family
        widths = {"parameters": family.parameter_count, "coefficients": family.coefficient_count}
        widths |= {"statistics": family.statistic_count, "margins": 1}
        widths["expansions"] = RECORD_BLOCKS * family.expansion_count * self._gathering
        matrices = dict.fromkeys(("counts", "rows", "log_rows"), ("cells", 1))
        matrices["kept"] = "cells", KEPT_BLOCKS * self._keeping
        return matrices | {name: ("states", width) for name, width in widths.items()}

    def _lay_out_segments(self, rooms: np.ndarray) -> None:
        """Nothing in these arrays has to last from one look to the next."""
        segments = self.chains["segments"].astype(np.int64)
        states = np.where(segments > 1, rooms * self._gathering, 2 * self._proposing)
        sizes = {
            "sums": states * self.workspace.family.statistic_count,
            "tallies": TALLY_FIELDS * rooms * self._proposing,
        }
        sizes["partials"] = (rooms + 1) * self.workspace.family.expansion_count * self._gathering
        for name, size in sizes.items():
            self.chains[name] = starts_of((segments + 1) * size)
            self.workspace.reserve(name, int(((segments + 1) * size).sum()))

    def _arrange(self) -> None:
        capacities = self.workspace.capacities
        finished = self.chains["idle"] == FINISHED
        blocks = np.where(finished, len(capacities), np.searchsorted(capacities, self.chains["limit"]))
        if np.array_equal(blocks, self._blocks):
            return
        self._blocks, of_lanes = blocks, blocks.astype(np.uint8)[self._lane_chains]
        stops = np.cumsum(np.bincount(of_lanes, minlength=len(capacities)))[: len(capacities)].tolist()
        order = np.argsort(of_lanes, kind="stable")[: stops[-1]]
        spans = zip(capacities, [0, *stops], stops, strict=False)
        self.workspace.set(lane_count=len(order))
        self.workspace.write("order", self._lanes[order])
        self.workspace.arrange(
            [Block(*span) for span in spans if span[1] < span[2]], self._lane_steps[order], self._dealt
        )
