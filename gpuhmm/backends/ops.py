"""The operations that sweeps are made of, and what a backend must offer to run them.

Each operation is a pair of twins with one name: a Numba function in `cpu/` and a kernel in `kernels/`. Both take the
arguments of `layout.py` and work on one chain, lane or segment at a time. Idle chains are passed over.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.layout import ARGUMENTS, ARRAYS
from gpuhmm.backends.specialisation import Specialisation


class Op(Enum):
    """The value is the file that holds the operation, under its own name in lower case."""

    MOVE_CHAINS = "chains/move"
    GATHER_STATISTICS = "emissions/statistics"
    DRAW_EMISSIONS = "emissions/draw"
    UPDATE_PARAMETERS = "emissions/update"
    DRAW_ROWS = "transitions/rows"
    SAMPLE_PATHS = "paths/sample"
    REDO_PATHS = "paths/redo"
    TALLY = "transitions/tally"
    RECORD = "chains/record"
    COMPACT = "chains/compact"
    UPDATE_CONCENTRATIONS = "transitions/concentrations"
    DRAW_K = "transitions/k"
    ALLOCATE_POINTS = "paths/allocate"
    DRAW_SLICES = "paths/slices"
    COUNT_STATES = "transitions/count_states"
    MAKE_STATES = "transitions/make_states"
    SCORE_PATHS = "paths/score"
    UPDATE_HIERARCHY = "transitions/hierarchy"
    SPLIT_MERGE = "split_merge/split_merge"
    CHECK_ROOM = "chains/room"
    ADVANCE = "chains/advance"
    # These are for models that say more of the switching.
    UPDATE_ROWS = "transitions/kept_rows"
    KEEP_ROWS = "transitions/keep_rows"
    SWAP_NUMBERS = "transitions/swap_numbers"
    EXPAND_SLOPES = "transitions/expand_slopes"
    UPDATE_SLOPES = "transitions/update_slopes"
    # These are for models whose states have phases.
    SAMPLE_PHASES = "phases/sample_phases"
    UPDATE_DURATIONS = "phases/update_durations"
    TRY_SHAPES = "phases/try_shapes"
    JUDGE_SHAPES = "phases/judge_shapes"
    # The scheduler adds these where the family needs them.
    IMPUTE_CELLS = "emissions/impute"
    EXPAND_LIKELIHOOD = "emissions/expand"
    # The scheduler adds these where members have effects of their own.
    PROPOSE_EFFECTS = "members/propose"
    DISPLACE_ROWS = "members/displace"
    TRY_EFFECTS = "members/try_out"
    JUDGE_EFFECTS = "members/judge"
    RESTORE_PATHS = "members/restore"
    # The scheduler adds these where a batch has long chains.
    CUT_SEQUENCES = "paths/cut"
    SUM_STATISTICS = "emissions/sum_statistics"
    CLEAR_COUNTS = "transitions/clear_counts"
    COUNT_SEGMENTS = "transitions/count_segments"
    RELABEL_SEGMENTS = "chains/relabel"
    PROPOSAL_SEGMENTS = "split_merge/proposal_segments"
    # These work on stored draws.
    FORWARD_BACKWARD = "smoothing/forward_backward"
    SUM_TILES = "smoothing/sum_tiles"
    MERGE_STATES = "merging/merge_states"


PHASE_OPS = {Op.SAMPLE_PHASES, Op.TRY_SHAPES}
_DENSITY_PER_LANE = {Op.SAMPLE_PATHS, Op.REDO_PATHS, Op.ALLOCATE_POINTS, Op.SCORE_PATHS, *PHASE_OPS}
PER_LANE = _DENSITY_PER_LANE | {Op.CUT_SEQUENCES, Op.DISPLACE_ROWS, Op.TRY_EFFECTS, Op.RESTORE_PATHS}
_EMISSIONS_PER_SEGMENT = {Op.GATHER_STATISTICS, Op.IMPUTE_CELLS, Op.EXPAND_LIKELIHOOD}
PER_SEGMENT = _EMISSIONS_PER_SEGMENT | {Op.DRAW_SLICES, Op.COUNT_SEGMENTS, Op.RELABEL_SEGMENTS, Op.PROPOSAL_SEGMENTS}
PER_SEGMENT |= {Op.EXPAND_SLOPES}
SPLIT_MERGE_OPS = {Op.SPLIT_MERGE, Op.PROPOSAL_SEGMENTS}
PER_FAMILY = _DENSITY_PER_LANE | SPLIT_MERGE_OPS | _EMISSIONS_PER_SEGMENT | {Op.DRAW_EMISSIONS, Op.UPDATE_PARAMETERS}
PER_FAMILY |= {Op.SWAP_NUMBERS, Op.PROPOSE_EFFECTS, Op.FORWARD_BACKWARD, Op.MERGE_STATES}
PER_WALK = {Op.FORWARD_BACKWARD, Op.SUM_TILES, Op.MERGE_STATES}
PER_ACTIVE_CHAIN = {*Op} - PER_LANE - PER_SEGMENT - PER_WALK - {Op.CHECK_ROOM, Op.MOVE_CHAINS}


class Block(NamedTuple):
    """The lanes `order[start:stop]`, whose chains all fit in `capacity` states."""

    capacity: int
    start: int
    stop: int


class Workspace(ABC):
    """One run's arrays on a backend, and the means to run operations on them."""

    on_host: bool  # whether its arrays are in the host's memory
    capacities: tuple[int, ...]  # the block sizes that this backend is fast at
    headroom: int  # states to allow beyond a chain's recent K, so that it seldom has to wait
    least_passes: int  # between two looks at the chains, however long they take
    message_bytes: int  # of scratch, for each step and state of every lane

    def __init__(self, family: Specialisation, sliced: bool, memory: float = math.inf) -> None:
        """`memory` bounds the arrays' bytes, and `reserve` raises MemoryError rather than pass it."""
        self.memory = memory
        self.family = family
        self.sliced = sliced
        self.args = np.zeros(1, ARGUMENTS)
        self._buffers: dict[str, Any] = {}
        self._lengths = dict.fromkeys(ARRAYS, 0)
        self.set(**{name: size for name, size in family.constants.items() if name in ARGUMENTS.names})

    def set(self, **fields: Any) -> None:
        for name, value in fields.items():
            self.args[name] = value

    def reserve(self, name: str, length: int, keep: bool = False) -> None:
        """Make an array at least this long. One that has to grow gets headroom, as it is likely to grow again."""
        held = self._lengths[name]
        if length <= held and name in self._buffers:
            return
        old = self._buffers.pop(name, None)
        if not keep:
            old = None  # free it before allocating its successor
        length += length // 4 if held else 0
        self._lengths[name] = held if keep else 0
        needed = length * ARRAYS[name].itemsize + sum(
            ARRAYS[other].itemsize * count for other, count in self._lengths.items()
        )
        if needed > self.memory:
            raise MemoryError(f"the working arrays need {needed:,} bytes")
        new = self._allocate(length * ARRAYS[name].itemsize)
        if old is not None:
            new[: old.size] = old
        self._buffers[name], self._lengths[name] = new, length
        self.args[name] = self._address(new)

    def write(self, name: str, values: np.ndarray) -> None:
        flat = np.ascontiguousarray(values, ARRAYS[name]).reshape(-1)
        self.reserve(name, flat.size)
        if flat.size:
            self._upload(self._buffers[name][: flat.nbytes], flat.view(np.uint8))

    def read(self, name: str, length: int | None = None) -> np.ndarray:
        found = self.peek(name, length)
        if not self.on_host:
            return found
        return found.view(np.uint8).copy().view(found.dtype)  # NumPy copies structures a field at a time

    def peek(self, name: str, length: int | None = None) -> np.ndarray:
        """Like `read`, but what it returns may change with the next operation or write."""
        count = self._lengths[name] if length is None else length
        return self._download(self._buffers[name][: count * ARRAYS[name].itemsize]).view(ARRAYS[name])

    def items(self, op: Op) -> int:
        kind = "lane" if op in PER_LANE else "segment" if op in PER_SEGMENT else "walk" if op in PER_WALK else "chain"
        return int(self.args[f"{kind}_count"][0])

    def compile_ahead(self, ops: Sequence[Op]) -> None:  # noqa: B027  # a backend need not
        """Begin to compile these in the background."""

    @abstractmethod
    def arrange(self, blocks: list[Block], lengths: np.ndarray, dealt: np.ndarray) -> None:
        """Size the scratch for these blocks.

        `lengths` are the most steps of the lanes in `order`, and `dealt` those of the segments, if any operation needs
        scratch for them.
        """

    @abstractmethod
    def arrange_walks(self, floats: np.ndarray) -> None:
        """Size the scratch for walks that each need so much."""

    @abstractmethod
    def run(self, ops: Sequence[Op], passes: int = 1) -> None:
        """Run the operations in order, so many times over."""

    @abstractmethod
    def wait(self) -> None:
        """Return once every operation has finished."""

    @abstractmethod
    def _allocate(self, size: int) -> Any:
        """That many bytes, as an array that can be sliced and copied."""

    @abstractmethod
    def _address(self, buffer: Any) -> int: ...

    @abstractmethod
    def _upload(self, buffer: Any, values: np.ndarray) -> None: ...

    @abstractmethod
    def _download(self, buffer: Any) -> np.ndarray: ...
