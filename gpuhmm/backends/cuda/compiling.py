"""Each operation's kernel, compiled in the background on as many cores as there are."""

import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import numba

from gpuhmm.backends.cuda.source import OPTIONS, source
from gpuhmm.backends.ops import PER_FAMILY, Op
from gpuhmm.backends.specialisation import Specialisation

GROUP_STATES = 32  # up to here a group of threads takes a lane, and above it a thread block does
REGISTER_ROWS = 16  # of a transition matrix; all 32 would spill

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
    Op.SAMPLE_PHASES: 1,
    Op.UPDATE_DURATIONS: 32,
    Op.TRY_SHAPES: 1,
    Op.JUDGE_SHAPES: 1,
    Op.PROPOSE_EFFECTS: 32,
    Op.DISPLACE_ROWS: 32,
    Op.TRY_EFFECTS: 32,
    Op.JUDGE_EFFECTS: 32,
    Op.RESTORE_PATHS: 32,
    Op.CHECK_ROOM: 1,
    Op.ADVANCE: 1,
    Op.CUT_SEQUENCES: 1,
    Op.SUM_STATISTICS: 128,
    Op.CLEAR_COUNTS: 32,
    Op.COUNT_SEGMENTS: 128,
    Op.RELABEL_SEGMENTS: 128,
    Op.PROPOSAL_SEGMENTS: 32,
    Op.FORWARD_BACKWARD: 16,
    Op.SUM_TILES: 128,
    Op.MERGE_STATES: 1,
}


def kernel_source(
    op: Op, family: Specialisation | None, sliced: bool, capacity: int = 0, stationary: bool = False
) -> str:
    if op is Op.SPLIT_MERGE:
        return source(op.value, family, TEAM=TEAMS[op], STATIONARY=stationary)
    if op is not Op.SAMPLE_PATHS:
        return source(op.value, family if op in PER_FAMILY else None, TEAM=TEAMS[op])
    if capacity > GROUP_STATES:
        return source("paths/sample_wide", family, SLICED=sliced)
    return source("paths/sample", family, SLICED=sliced, CAPACITY=capacity, REGISTER_ROWS=REGISTER_ROWS)


def begin_kernel(
    cupy: Any, op: Op, family: Specialisation | None, sliced: bool, capacity: int = 0, stationary: bool = False
) -> Future[Any]:
    """For the current device. It is compiled only once."""
    code = kernel_source(op, family, sliced, capacity, stationary)
    return _begin(cupy, cupy.cuda.runtime.getDevice(), code, op.name.lower())


def begin_without_family(cupy: Any, ops: Iterable[Op]) -> None:
    """Those of the operations that are the same for every family."""
    for op in ops:
        if op not in PER_FAMILY:
            begin_kernel(cupy, op, None, False)


@cache
def _begin(cupy: Any, device: int, code: str, name: str) -> Future[Any]:
    def build() -> Any:
        cupy.cuda.runtime.setDevice(device)  # each thread has its own
        return cupy.RawModule(code=code, options=OPTIONS).get_function(name)

    return _threads(os.getpid()).submit(build)


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's."""
    return ThreadPoolExecutor(numba.config.NUMBA_DEFAULT_NUM_THREADS)  # the cores that this process may use
