"""The CPU's arrays, and its way to run an operation."""

import math
from functools import cache
from importlib import import_module
from typing import Any

import numba
import numpy as np

from gpuhmm.backends.cpu import single, tile
from gpuhmm.backends.cpu.compiler import compile_callback
from gpuhmm.backends.cpu.launch import run_in_threads, run_serially
from gpuhmm.backends.cpu.pointers import PointerType, StateType
from gpuhmm.backends.cpu.vectors import WIDTH
from gpuhmm.backends.layout import Specialisation
from gpuhmm.backends.ops import PER_FAMILY, PER_LANE, Block, Op, Workspace
from gpuhmm.compiling import compiled

ALIGNMENT = 64
TILE_BYTES = 1 << 28  # of messages, for each thread
TILE_SHARE = 0.1  # of the memory, for all threads' messages
THREAD_WORK = 20_000  # lane-steps below which waking a thread costs more than it saves
BAKED_SIZE = 4  # a single column's sizes up to this are compiled in; all other sizes share one compilation


class CpuWorkspace(Workspace):
    capacities: tuple[int, ...] = (4, 8, 12, 16, 20, 24, 32, 64, 128, 256, 512, 1024)
    message_bytes = 0  # only the threads have scratch

    def __init__(
        self, family: Specialisation, sliced: bool, memory: float = math.inf, threads: int | None = None
    ) -> None:
        super().__init__(family, sliced, memory)
        self._most_threads = threads or numba.get_num_threads()
        self._threads, self._tiles = 1, 0
        self._scratch = self._share = 0
        self._state_address = self.state.ctypes.data
        self._functions: dict[Op, int] = {}

    def arrange(self, blocks: list[Block], lengths: np.ndarray) -> None:
        offsets = np.empty(len(lengths) + 1, np.int64)
        self._tiles = share = 0
        messages = not self.state["mixture"][0]
        tiled = messages and self.family.tiled
        vectors = int(min(TILE_BYTES, TILE_SHARE * self.memory / self._most_threads)) // (4 * WIDTH) if tiled else 0
        for capacity, start, stop in blocks:
            most_steps = vectors // capacity if capacity <= tile.TILE_STATES else 0
            self._tiles, tiled_steps = _cut_tiles(lengths, start, stop, most_steps, offsets, self._tiles)
            share = max(share, single.scratch_floats(self.family, capacity, int(lengths[start]) * messages))
            share = max(share, tile.scratch_floats(self.family, capacity, tiled_steps) if tiled_steps else 0)
        offsets[self._tiles] = len(lengths)
        self.write("offsets", offsets[: self._tiles + 1])
        work = int(lengths.sum()) + 200 * self.chain_count
        self._threads = max(1, min(self._most_threads, work // THREAD_WORK, len(lengths)))
        share += -share % WIDTH
        self.reserve("scratch", share * self._threads)
        self._scratch, self._share = int(self.state["scratch"][0]), 4 * share

    def run(self, op: Op) -> None:
        if op not in self._functions:
            self._functions[op] = _compile(*specialise(op, self.family, self.sliced)).address
        items = self._tiles if op is Op.SAMPLE_PATHS else self.lane_count if op in PER_LANE else self.chain_count
        if self._threads > 1:
            run_in_threads(self._functions[op], self._state_address, items, self._scratch, self._share, self._threads)
        else:
            run_serially(self._functions[op], self._state_address, items, self._scratch)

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


@compiled
def _cut_tiles(
    lengths: np.ndarray, start: int, stop: int, most_steps: int, offsets: np.ndarray, tiles: int
) -> tuple[int, int]:
    """Cut a block into tiles, leaving alone each lane that would have a tile mostly to itself."""
    longest_tile = 0
    while start < stop:
        end = min(start + WIDTH, stop)
        worthwhile = lengths[start] <= most_steps and lengths[start:end].sum() >= 3 * lengths[start]
        longest_tile = max(longest_tile, lengths[start] if worthwhile else 0)
        offsets[tiles] = start
        tiles, start = tiles + 1, end if worthwhile else start + 1
    return tiles, longest_tile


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
def _compile(function: Any, state: StateType) -> Any:
    return compile_callback(function, signature(state))
