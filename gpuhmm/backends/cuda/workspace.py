"""The GPU's arrays, and the shape of each launch."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

from gpuhmm.backends.cuda.compiling import GROUP_STATES, TEAMS, begin_kernel
from gpuhmm.backends.cuda.device import Device
from gpuhmm.backends.layout import ARGUMENTS
from gpuhmm.backends.ops import Block, Op, Workspace
from gpuhmm.backends.phases.chain import vectors_needed
from gpuhmm.backends.specialisation import Specialisation

WARP = 32
THREADS = 128  # a thread block, as in kernels/team.cuh
DEAL_FLOATS = 5  # of scratch for each step, as in kernels/split_merge/deal.cuh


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
        # CuPy would go through a structure's fields at each launch.
        self._argument = self.args.view(f"V{ARGUMENTS.itemsize}")
        self._kernels: dict[tuple[Op, int], Future[Any]] = {}
        # All its work is ordered on one stream, which waits for no other workspace's and which a graph could capture.
        self._stream = self._cupy.cuda.Stream(non_blocking=True)
        self._side_streams = [self._cupy.cuda.Stream(non_blocking=True) for _ in self.capacities[1:]]

    def reserve(self, name: str, length: int, keep: bool = False) -> None:
        with self._stream:  # CuPy allocates and copies on the current one
            super().reserve(name, length, keep)

    def arrange(self, blocks: list[Block], lengths: np.ndarray, dealt: np.ndarray) -> None:
        """The proposals and the paths take turns with the scratch. A mixture stores no messages."""
        family, self._blocks = self.family, blocks
        work = 4 * (family.statistic_count + family.parameter_count) + 2 * family.coefficient_count
        proposals = DEAL_FLOATS * int(dealt.sum()) + work * len(dealt)
        if family.slope_count:
            self.reserve("waits", int(dealt.sum()))
        if self.args["phase_count"][0]:
            self.arrange_walks(vectors_needed(self.args[0], lengths.astype(np.int64)))
        else:
            self.reserve("scratch", max(proposals, 0 if self.args["mixture"][0] else self._lay_out_messages(lengths)))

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

    def compile_ahead(self, ops: Sequence[Op]) -> None:
        for op in ops:
            for capacity in [block.capacity for block in self._blocks] if op is Op.SAMPLE_PATHS else [0]:
                self._kernel(op, capacity)

    def run(self, ops: Sequence[Op], passes: int = 1) -> None:
        self.compile_ahead(ops)
        launches = [self._launch(op) for op in ops if self.items(op)]
        for launch in launches * passes:
            launch()

    def wait(self) -> None:
        self._stream.synchronize()

    def _launch(self, op: Op) -> Callable[[], None]:
        if op is Op.SAMPLE_PATHS:
            return partial(self._side_by_side, list(map(self._sample_block, reversed(self._blocks))))  # slowest first
        grid = -(-self.items(op) * TEAMS[op] // THREADS)
        arguments = self._argument, np.int32(self.items(op))
        return partial(self._kernel(op).result(), (grid,), (THREADS,), arguments, stream=self._stream)

    def _side_by_side(self, launches: list[Callable[..., None]]) -> None:
        """After all earlier work, and before all later work."""
        sides = self._side_streams[: len(launches) - 1]
        forked = self._stream.record() if sides else None
        launches[0](stream=self._stream)
        for launch, side in zip(launches[1:], sides, strict=True):
            side.wait_event(forked)
            launch(stream=side)
            self._stream.wait_event(side.record())

    def _sample_block(self, block: Block) -> Callable[..., None]:
        capacity, start, stop = block
        if capacity <= GROUP_STATES:
            grid, threads = -(-(stop - start) * capacity // (4 * WARP)), WARP
        else:
            grid, threads = stop - start, min(capacity, 256)
        arguments = self._argument, np.int32(start), np.int32(stop)
        return partial(self._kernel(Op.SAMPLE_PATHS, capacity).result(), (grid,), (threads,), arguments)

    def _kernel(self, op: Op, capacity: int = 0) -> Future[Any]:
        if (op, capacity) not in self._kernels:
            stationary = bool(self.args["stationary"][0])
            self._kernels[op, capacity] = begin_kernel(self._cupy, op, self.family, self.sliced, capacity, stationary)
        return self._kernels[op, capacity]

    def _allocate(self, size: int) -> Any:
        return self._cupy.empty(size, np.uint8)

    def _address(self, buffer: Any) -> int:
        return int(buffer.data.ptr)

    def _upload(self, buffer: Any, values: np.ndarray) -> None:
        buffer.set(values, stream=self._stream)

    def _download(self, buffer: Any) -> np.ndarray:
        return buffer.get(stream=self._stream)
