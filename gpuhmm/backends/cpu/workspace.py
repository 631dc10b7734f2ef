"""The CPU's arrays, and its way to run an operation."""

import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numba
import numpy as np

from gpuhmm.backends.cpu import deal, single, tile, tiling
from gpuhmm.backends.cpu.compiler import compile_callback
from gpuhmm.backends.cpu.launch import EACH_TILE, run_program
from gpuhmm.backends.cpu.pointers import PointerType, StateType
from gpuhmm.backends.cpu.vectors import WIDTH
from gpuhmm.backends.layout import Specialisation
from gpuhmm.backends.ops import PER_FAMILY, Block, Op, Workspace

ALIGNMENT = 64
TILE_BYTES = 1 << 28  # of messages, for each thread
TILE_SHARE = 0.1  # of the memory, for all threads' messages
THREAD_WORK = 20_000  # lane-steps below which waking a thread costs more than it saves
BAKED_SIZE = 4  # a single column's sizes up to this are compiled in; all other sizes share one compilation


class CpuWorkspace(Workspace):
    # These only size the scratch, as tiles follow each sweep's K.
    capacities: tuple[int, ...] = (*range(32, 128, 16), *range(128, 1025, 64))
    headroom = 6
    least_passes = 1
    message_bytes = 0  # only the threads have scratch

    def __init__(
        self, family: Specialisation, sliced: bool, memory: float = math.inf, threads: int | None = None
    ) -> None:
        super().__init__(family, sliced, memory)
        self._most_threads = threads or numba.get_num_threads()
        self._threads, self._share = 1, 0
        self._programs: dict[tuple[Op, ...], np.ndarray] = {}

    def arrange(self, blocks: list[Block], lengths: np.ndarray, dealt: np.ndarray) -> None:
        messages = not self.state["mixture"][0]
        tiled = messages and self.family.tiled
        vectors = int(min(TILE_BYTES, TILE_SHARE * self.memory / self._most_threads)) // (4 * WIDTH) if tiled else 0
        share = 0
        for capacity, start, _ in blocks:
            steps = int(lengths[start])
            share = max(share, deal.scratch_floats(self.family, capacity, int(dealt.max(initial=0))))
            share = max(share, single.scratch_floats(self.family, capacity, steps * messages))
            for own in range(4, min(capacity, tile.TILE_STATES) + 4, 4) if tiled else ():
                share = max(share, tile.scratch_floats(self.family, own, min(steps, vectors // own)))
        work = int(lengths.sum()) + 200 * int(self.state["chain_count"][0])
        self._threads = max(1, min(self._most_threads, work // THREAD_WORK, len(lengths)))
        self._share, self._programs = share + -share % WIDTH, {}
        self.set(tile_vectors=vectors)
        self.reserve("offsets", tiling.offset_count(len(lengths)))
        self.reserve("scratch", self._share * self._threads)

    def run(self, ops: Sequence[Op], passes: int = 1) -> None:
        if (key := tuple(ops)) not in self._programs:
            self._programs[key] = np.array([row for op in ops for row in self._calls(op)], np.int64).reshape(-1, 2)
        addresses = self.state.ctypes.data, int(self.state["scratch"][0])
        tiles = self._buffers["offsets"].view(np.int64)
        run_program(self._programs[key], passes, tiles, *addresses, 4 * self._share, self._threads)

    def _calls(self, op: Op) -> list[tuple[int, int]]:
        address = _address(op, self.family, self.sliced)
        if op is Op.SAMPLE_PATHS:
            return [(_compile(tiling.cut_tiles, StateType()).address, 1), (address, EACH_TILE)]
        return [(address, self.items(op))]

    def wait(self) -> None:
        pass

    def _allocate(self, size: int) -> np.ndarray:
        memory = np.zeros(size + 2 * ALIGNMENT, np.uint8)  # a vector may be read across the end
        return memory[-memory.ctypes.data % ALIGNMENT :][:size]

    def _address(self, buffer: np.ndarray) -> int:
        return buffer.ctypes.data

    def _upload(self, buffer: np.ndarray, values: np.ndarray) -> None:
        buffer[:] = values

    def _download(self, buffer: np.ndarray) -> np.ndarray:
        return buffer.copy()


def specialise(op: Op, family: Specialisation, sliced: bool) -> tuple[Any, StateType]:
    name, state = op.name.lower(), StateType()
    if op in PER_FAMILY:
        baked = BAKED_SIZE if family.tiled and family.columns == 1 else 0
        constants = {field: size for field, size in family.sizes.items() if size <= baked}
        constants["moments"] = int(family.moments)
        if op is Op.SAMPLE_PATHS:
            name, constants["sliced"] = name if family.tiled else "sample_single_paths", int(sliced)
        state = StateType(family.module, tuple(constants.items()))
    return getattr(import_module(f"{__package__}.{op.value}"), name), state


def signature(state: StateType) -> Any:
    return numba.void(state, numba.int64, PointerType(numba.float32))


@cache
def _address(op: Op, family: Specialisation, sliced: bool) -> int:
    return _compile(*specialise(op, family, sliced)).address


@cache
def _compile(function: Any, state: StateType) -> Any:
    return compile_callback(function, signature(state))
