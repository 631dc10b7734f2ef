"""Keeps every chain in a slot and a block that fit its number of states.

A chain's matrices and parameters live in a slot of shared arrays. Its lanes join the block of the smallest capacity
that holds its K. Neither has any bearing on its draws.
"""

from collections.abc import Callable

import numpy as np

from gpuhmm.backends.layout import MAX_STATES, SLOT, SPARE_STATES
from gpuhmm.backends.ops import Block, Op, Workspace
from gpuhmm.data.dataset import starts_of

ROOM_STEP = 8  # rooms are multiples of this, so that a chain seldom has to move
SLACK = 4  # the slots are packed again when they take this many times the space needed


class Scheduler:
    def __init__(self, workspace: Workspace, chains: np.ndarray, lanes: np.ndarray) -> None:
        self.workspace = workspace
        self.sweep = 0
        self.recorder: Callable[[], None] | None = None
        self.sizes = chains["k"].copy()
        self.running = np.arange(len(chains), dtype=np.int32)
        self.slots = np.zeros(len(chains), SLOT)
        self.extent = {"cells": (0, 0), "states": (0, 0)}  # the part of the arrays that the slots take
        self._series = chains["series"].copy()
        self._lanes = np.argsort(-lanes["length"], kind="stable").astype(np.int32)
        self._lane_chains, self._lane_lengths = lanes["chain"][self._lanes], lanes["length"][self._lanes]
        self._block_of = np.searchsorted(workspace.capacities, np.arange(MAX_STATES + 1)).astype(np.uint8)
        self._spare = SPARE_STATES if workspace.state["attempts"][0] else 0
        self._blocks = np.zeros(0, np.uint8)
        self._mixture = bool(workspace.state["mixture"][0])

        self._lay_out(self._rooms(self.sizes))
        for field in ("cells", "states", "room"):
            chains[field] = self.slots[field]
        for name, values in {"chains": chains, "lanes": lanes, "sizes": self.sizes}.items():
            workspace.write(name, values)
        self._enlist()

    @property
    def recording(self) -> bool:
        return self.recorder is not None

    def run(self, *ops: Op) -> None:
        for op in ops if len(self.running) else ():
            self.workspace.run(op)

    def split_and_merge(self) -> None:
        if self._spare:
            self.run(Op.SPLIT_MERGE)

    def record(self) -> None:
        if self.recorder:
            self.recorder()

    def advance(self, sweeps: int = 1) -> None:
        self.sweep += sweeps
        self.workspace.state["sweep"] = self.sweep

    def regroup(self) -> None:
        """A series that needs more than MAX_STATES is retired."""
        self.sizes = self.workspace.read("sizes", len(self.sizes))
        sizes = self.sizes[self.running]
        if sizes.max(initial=0) > MAX_STATES:
            self.retire(np.isin(self._series, self._series[self.running[sizes > MAX_STATES]]))
            sizes = self.sizes[self.running]
        rooms = self._rooms(sizes)
        start, stop = self.extent["states"]
        if (rooms > self.slots["room"][self.running]).any() or stop - start > SLACK * (rooms.sum() + len(rooms)):
            self._lay_out(rooms)
            self.workspace.write("slots", self.slots)
            self.run(Op.MOVE_CHAINS)
        self._arrange()

    def retire(self, leaving: np.ndarray) -> None:
        """Stop the chains of this mask, and give their lanes up to the others."""
        self.running = self.running[~leaving[self.running]]
        staying = ~leaving[self._lane_chains]
        self._lanes, self._lane_chains = self._lanes[staying], self._lane_chains[staying]
        self._lane_lengths = self._lane_lengths[staying]
        self._enlist()

    def _rooms(self, sizes: np.ndarray) -> np.ndarray:
        return (sizes.astype(np.int64) + (self._spare + ROOM_STEP - 1)) & -ROOM_STEP

    def _enlist(self) -> None:
        self.workspace.write("running", self.running)
        self.workspace.chain_count, self.workspace.lane_count = len(self.running), len(self._lanes)
        self._arrange()

    def _lay_out(self, rooms: np.ndarray) -> None:
        """New slots go before the old ones if they fit there, and else after, so that chains can move in parallel."""
        self.slots["room"][self.running] = rooms
        for field, needs in (("cells", rooms if self._mixture else rooms * (rooms + 1)), ("states", rooms + 1)):
            (start, stop), total = self.extent[field], int(needs.sum())
            start = 0 if total <= start else stop
            self.slots[field][self.running] = start + starts_of(needs)
            self.extent[field] = start, start + total
        for name, (field, width) in self._slotted_arrays().items():
            self.workspace.reserve(name, self.extent[field][1] * width, keep=True)

    def _slotted_arrays(self) -> dict[str, tuple[str, int]]:
        """The arrays that hold slots: the slot's field that indexes each, and its entries for each index."""
        family = self.workspace.family
        widths = {"parameters": family.parameter_count, "coefficients": family.coefficient_count}
        widths |= {"statistics": family.statistic_count, "margins": 1}
        matrices = dict.fromkeys(("counts", "rows", "log_rows"), ("cells", 1))
        return matrices | {name: ("states", width) for name, width in widths.items()}

    def _arrange(self) -> None:
        blocks = self._block_of[self.sizes[self._lane_chains]]
        if np.array_equal(blocks, self._blocks):
            return
        self._blocks = blocks
        order = np.argsort(blocks, kind="stable")
        stops = np.cumsum(np.bincount(blocks)).tolist()
        spans = zip(self.workspace.capacities, [0, *stops], stops, strict=False)
        self.workspace.write("order", self._lanes[order])
        self.workspace.arrange([Block(*span) for span in spans if span[1] < span[2]], self._lane_lengths[order])
