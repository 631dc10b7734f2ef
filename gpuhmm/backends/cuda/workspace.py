"""The GPU's arrays, and the shape of each launch."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

import numpy as np

from gpuhmm.backends.cuda.device import Device
from gpuhmm.backends.cuda.source import OPTIONS, source
from gpuhmm.backends.layout import ARGUMENTS
from gpuhmm.backends.ops import PER_FAMILY, Block, Op, Workspace
from gpuhmm.backends.specialisation import Specialisation

WARP = 32
THREADS = 128  # a thread block, as in kernels/team.cuh
GROUP_STATES = 32  # up to here a group of threads takes a lane, and above it a thread block does
REGISTER_ROWS = 16  # of a transition matrix; all 32 would spill
DEAL_FLOATS = 5  # of scratch for each step, as in kernels/moves/deal.cuh

# Threads for each chain, lane or segment.
TEAMS = {
    Op.MOVE_CHAINS: 32,
    Op.GATHER_STATISTICS: 128,
    Op.DRAW_EMISSIONS: 8,
    Op.UPDATE_PARAMETERS: 32,
    Op.IMPUTE_CELLS: 128,
    Op.EXPAND_LIKELIHOOD: 128,
    Op.DRAW_ROWS: 32,
    Op.REDO_PATHS: 32,
    Op.TALLY: 128,
    Op.RECORD: 32,
    Op.COMPACT: 32,
    Op.UPDATE_CONCENTRATIONS: 8,
    Op.DRAW_K: 8,
    Op.ALLOCATE_POINTS: 128,
    Op.DRAW_SLICES: 128,
    Op.COUNT_STATES: 8,
    Op.MAKE_STATES: 16,
    Op.SCORE_PATHS: 32,
    Op.UPDATE_HIERARCHY: 8,
    Op.SPLIT_MERGE: 32,
    Op.UPDATE_ROWS: 1,
    Op.KEEP_ROWS: 1,
    Op.SWAP_NUMBERS: 1,
    Op.EXPAND_SLOPES: 128,
    Op.UPDATE_SLOPES: 16,
    Op.CHECK_ROOM: 1,
    Op.ADVANCE: 1,
    Op.CUT_SEQUENCES: 1,
    Op.SUM_STATISTICS: 128,
    Op.CLEAR_COUNTS: 32,
    Op.COUNT_SEGMENTS: 128,
    Op.RELABEL_SEGMENTS: 128,
    Op.MOVE_SEGMENTS: 32,
    Op.FORWARD_BACKWARD: 16,
    Op.SUM_TILES: 128,
}


def kernel_source(op: Op, family: Specialisation, sliced: bool, capacity: int = 0, stationary: bool = False) -> str:
    if op is Op.SPLIT_MERGE:
        return source(op.value, family, TEAM=TEAMS[op], STATIONARY=stationary)
    if op is not Op.SAMPLE_PATHS:
        return source(op.value, family if op in PER_FAMILY else None, TEAM=TEAMS[op])
    if capacity > GROUP_STATES:
        return source("paths/sample_wide", family, SLICED=sliced)
    return source("paths/sample", family, SLICED=sliced, CAPACITY=capacity, REGISTER_ROWS=REGISTER_ROWS)


class CudaWorkspace(Workspace):
    on_host = False
    capacities: tuple[int, ...] = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
    headroom = 1
    least_passes = 32
    message_bytes = 6  # a float, and a half for padding and headroom

    def __init__(self, device: Device, family: Specialisation, sliced: bool, memory: float = math.inf) -> None:
        super().__init__(family, sliced, memory)
        device.cupy.get_default_memory_pool().free_all_blocks()  # the last batch's, which may not suit this one
        self._cupy = device.cupy
        self._blocks: list[Block] = []
        self._argument = self.args.view(
            f"V{ARGUMENTS.itemsize}"
        )  # CuPy would go through a structure's fields at each launch
        self._kernels: dict[tuple[Op, int], Any] = {}
        # The default stream waits for these and they for it, so blocks overlap each other and nothing else.
        self._streams = {capacity: self._cupy.cuda.Stream() for capacity in self.capacities}

    def arrange(self, blocks: list[Block], lengths: np.ndarray, dealt: np.ndarray) -> None:
        """The moves and the paths take turns with the scratch. A mixture stores no messages."""
        family, self._blocks = self.family, blocks
        work = 4 * (family.statistic_count + family.parameter_count) + 2 * family.coefficient_count
        moves = DEAL_FLOATS * int(dealt.sum()) + work * len(dealt)
        if family.drivers:
            self.reserve("waits", int(dealt.sum()))
        self.reserve("scratch", max(moves, 0 if self.args["mixture"][0] else self._lay_out_messages(lengths)))

    def arrange_walks(self, floats: np.ndarray) -> None:
        self.write("offsets", np.cumsum(floats) - floats)
        self.reserve("scratch", int(floats.sum()))

    def _lay_out_messages(self, lengths: np.ndarray) -> int:
        """The lanes of a warp interleave their messages, so each gets as much space as the longest of them."""
        sizes = np.empty(len(lengths), np.int64)
        for capacity, start, stop in self._blocks:
            together = max(1, 4 * WARP // capacity) if capacity <= GROUP_STATES else 1
            longest = (lengths[start:stop:together].astype(np.int64) + 3) // 4 * 4
            sizes[start:stop] = np.repeat(longest * capacity, together)[: stop - start]
            sizes[stop - 1] *= 1 + (start - stop) % together  # the last warp's spare threads write too
        self.write("offsets", np.cumsum(sizes) - sizes)
        return int(sizes.sum())

    def run(self, ops: Sequence[Op], passes: int = 1) -> None:
        launches = [launch for op in ops for launch in self._launches(op)]
        for launch in launches * passes:
            launch()

    def wait(self) -> None:
        self._cupy.cuda.runtime.deviceSynchronize()

    def _launches(self, op: Op) -> list[Callable[[], None]]:
        if op is Op.SAMPLE_PATHS:
            return [self._sample_block(block) for block in reversed(self._blocks)]  # the slowest first
        if not (items := self.items(op)):
            return []
        grid = -(-items * TEAMS[op] // THREADS)
        return [partial(self._kernel(op), (grid,), (THREADS,), (self._argument, np.int32(items)))]

    def _sample_block(self, block: Block) -> Callable[[], None]:
        capacity, start, stop = block
        if capacity <= GROUP_STATES:
            grid, threads = -(-(stop - start) * capacity // (4 * WARP)), WARP
        else:
            grid, threads = stop - start, min(capacity, 256)
        kernel = self._kernel(Op.SAMPLE_PATHS, min(capacity, 2 * GROUP_STATES))
        arguments = self._argument, np.int32(start), np.int32(stop)
        return partial(kernel, (grid,), (threads,), arguments, stream=self._streams[capacity])

    def _kernel(self, op: Op, capacity: int = 0) -> Any:
        if (op, capacity) not in self._kernels:
            code = kernel_source(op, self.family, self.sliced, capacity, bool(self.args["stationary"][0]))
            self._kernels[op, capacity] = _compile(
                self._cupy, self._cupy.cuda.runtime.getDevice(), code, op.name.lower()
            )
        return self._kernels[op, capacity]

    def active(self) -> AbstractContextManager[Any]:
        """CuPy copies and allocates on the current stream, which must be the one that the kernels are on."""
        return self._cupy.cuda.Stream.null

    def _allocate(self, size: int) -> Any:
        return self._cupy.empty(size, np.uint8)

    def _address(self, buffer: Any) -> int:
        return int(buffer.data.ptr)

    def _upload(self, buffer: Any, values: np.ndarray) -> None:
        buffer.set(values)

    def _download(self, buffer: Any) -> np.ndarray:
        return buffer.get()


@cache
def _compile(cupy: Any, device: int, code: str, name: str) -> Any:
    return cupy.RawModule(code=code, options=OPTIONS).get_function(name)
