"""The CPU's arrays, and its way to run an operation."""

import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numba
import numpy as np

from gpuhmm.backends.cpu.arguments import ArgumentsType
from gpuhmm.backends.cpu.emissions import entry_points, expand, update
from gpuhmm.backends.cpu.launch import EACH_TILE, run_program
from gpuhmm.backends.cpu.paths import single, tile, tiling
from gpuhmm.backends.cpu.split_merge import deal
from gpuhmm.backends.cpu.transitions import expand_slopes as slopes
from gpuhmm.backends.cpu.transitions.kept_rows import try_proposal
from gpuhmm.backends.layout import CHAIN
from gpuhmm.backends.ops import PER_ACTIVE_CHAIN, PER_FAMILY, PHASE_OPS, SPLIT_MERGE_OPS, Block, Op, Workspace
from gpuhmm.backends.phases.chain import vectors_needed
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.device.intrinsics import WIDTH
from gpuhmm.device.intrinsics.compiler import compile_callback
from gpuhmm.device.intrinsics.pointers import PointerType

ALIGNMENT = 64
TILE_BYTES = 1 << 28  # of messages, for each thread
TILE_SHARE = 0.1  # of the memory, for all threads' messages
THREAD_WORK = 20_000  # lane-steps below which waking a thread costs more than it saves
# The operations that are compiled once for all families, and the entry points of the family that each calls.
ENTRY_POINTS = {
    **dict.fromkeys((Op.SAMPLE_PATHS, *PHASE_OPS), ("tile_densities", "lane_densities")),
    **dict.fromkeys((Op.REDO_PATHS, Op.ALLOCATE_POINTS, Op.SCORE_PATHS, Op.FORWARD_BACKWARD), ("lane_densities",)),
    **dict.fromkeys(SPLIT_MERGE_OPS, ("compare_sides", "gather_sides", "estimate_side", "state_marginal")),
    Op.MERGE_STATES: ("lane_densities",),
    Op.EXPAND_LIKELIHOOD: (),
    Op.UPDATE_PARAMETERS: (),
}


class CpuWorkspace(Workspace):
    on_host = True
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
        messages = not self.args["mixture"][0]
        tiled = messages and self.family.tiled
        vectors = int(min(TILE_BYTES, TILE_SHARE * self.memory / self._most_threads)) // (4 * WIDTH) if tiled else 0
        share = max(pass_.scratch_floats(self.family, int(dealt.max(initial=0))) for pass_ in (expand, slopes))
        share = max(share, 4 * self.family.parameter_count + 2 * self.family.statistic_count)  # for a swap
        transitions = tile.kept_transitions(self.family.slope_count, self.family.logit_count)
        for capacity, start, _ in blocks:
            steps = int(lengths[start])
            share = max(share, deal.scratch_floats(self.family, capacity, int(dealt.max(initial=0))))
            share = max(share, single.scratch_floats(self.family, capacity, steps * messages))
            for states in range(4, min(capacity, tile.TILE_STATES) + 4, 4) if tiled else ():
                share = max(
                    share, tile.scratch_floats(self.family, states, min(steps, vectors // (states + transitions)))
                )
        if self.args["phase_count"][0]:
            share = max(share, WIDTH * int(vectors_needed(self.args[0], int(lengths.max(initial=0)))))
        work = int(lengths.sum()) + 200 * int(self.args["chain_count"][0])
        self._threads = max(1, min(self._most_threads, work // THREAD_WORK, len(lengths)))
        self._share, self._programs = share + -share % WIDTH, {}
        if self.family.slope_count:
            states = self.family.logit_count // (self.family.slope_count + 1)
            self.reserve("waits", slopes.wait_count(self.family.slope_count, states, int(dealt.sum()), len(dealt)))
        self.set(tile_vectors=vectors)
        self.reserve("offsets", tiling.offset_count(len(lengths)))
        self.reserve("scratch", self._share * self._threads)

    def arrange_walks(self, floats: np.ndarray) -> None:
        self._threads = max(1, min(self._most_threads, int(floats.sum()) // (WIDTH * THREAD_WORK), len(floats)))
        self._share = int(floats.max())
        self._programs = {}
        self.reserve("offsets", 1)
        self.reserve("scratch", self._share * self._threads)

    def run(self, ops: Sequence[Op], passes: int = 1) -> None:
        if (key := tuple(ops)) not in self._programs:
            self._programs[key] = np.array([row for op in ops for row in self._calls(op)], np.int64).reshape(-1, 3)
        addresses = self.args.ctypes.data, int(self.args["scratch"][0])
        tiles = self._buffers["offsets"].view(np.int64)
        idle = self._buffers.get("chains", np.zeros(0, np.uint8)).view(CHAIN)["idle"]
        run_program(self._programs[key], passes, tiles, idle, *addresses, 4 * self._share, self._threads)

    def _calls(self, op: Op) -> list[tuple[int, int, bool]]:
        """Compile an operation, and the family's entry points that it uses."""
        expands = bool(self.family.parts) and op in (*SPLIT_MERGE_OPS, Op.EXPAND_LIKELIHOOD)
        for name in ENTRY_POINTS.get(op, ()) + ("expand_points",) * expands:
            if function := entry_point(name, self.family):
                self.set(**{name: _compile(function, _arguments_for(self.family)).address})
        for function in (expand.expand_state, *[update.metropolis] * (op in SPLIT_MERGE_OPS)) if expands else ():
            self.set(**{function.__name__: _compile(function, ArgumentsType()).address})
        if op in SPLIT_MERGE_OPS and self.args["stationary"][0]:
            self.set(try_proposal=_compile(try_proposal, ArgumentsType()).address)
        address = _compile(*specialise(op, self.family, self.sliced)).address
        if op is Op.SAMPLE_PATHS:
            return [(_compile(tiling.cut_tiles, ArgumentsType()).address, 1, False), (address, EACH_TILE, False)]
        return [(address, self.items(op), op in PER_ACTIVE_CHAIN)]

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
        return buffer


@cache
def densities_address(family: Specialisation) -> int:
    """Of `lane_densities`, which reads nothing from its argument struct."""
    return int(_compile(entry_points.lane_densities, _arguments_for(family)).address)


def entry_point(name: str, family: Specialisation) -> Any:
    """None if the family has no use for it."""
    if (
        name == "compare_sides"
        and family.tiled
        and max(family.feature_count, family.coefficient_count) <= entry_points.FEW
    ):
        return entry_points.compare_sides_tiled
    return getattr(entry_points, name) if name != "tile_densities" or (family.tiled and not family.moments) else None


def specialise(op: Op, family: Specialisation, sliced: bool) -> tuple[Any, ArgumentsType]:
    """An operation's function, and the type of the arguments that it is compiled for."""
    function = getattr(import_module(f"{__package__}.{op.value.replace('/', '.')}"), op.name.lower())
    if op in PER_FAMILY and op not in ENTRY_POINTS:
        return function, _arguments_for(family)
    driven = (("slope_count", family.slope_count), ("logit_count", family.logit_count)) * (
        op in (Op.SAMPLE_PATHS, Op.EXPAND_SLOPES)
    )
    slices = (("sliced", int(sliced)),) * (op is Op.SAMPLE_PATHS or op in PHASE_OPS)
    return function, ArgumentsType("", slices + driven)


def _arguments_for(family: Specialisation) -> ArgumentsType:
    return ArgumentsType(family.module.__name__, tuple(family.constants.items()))


def signature(function: Any, args: ArgumentsType) -> Any:
    """From its annotations. A bare `Pointer` is an operation's scratch."""
    _, *parameters, result = function.__annotations__.values()
    scratch = [PointerType(numba.float32)]
    kinds = (numba.int64 if kind is int else getattr(kind, "__metadata__", scratch)[0] for kind in parameters)
    return (numba.float64 if result else numba.void)(args, *kinds)


@cache
def _compile(function: Any, args: ArgumentsType) -> Any:
    return compile_callback(function, signature(function, args))
