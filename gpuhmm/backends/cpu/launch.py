"""Run compiled operations over their items, as a GPU runs kernels over grids."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuhmm.compiling import compiled

EACH_TILE = -1  # as a number of items: as many as `cut_tiles` has just made


@intrinsic
def _call(typing: Any, function: Any, state: Any, item: Any, scratch: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, arguments[2].type, cgutils.voidptr_t])
        state, scratch = (builder.inttoptr(arguments[index], cgutils.voidptr_t) for index in (1, 3))
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [state, arguments[2], scratch])

    return types.void(*[types.int64] * 4), lower


@intrinsic
def _claim(typing: Any, counter: Any, amount: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", address, arguments[1], "monotonic")

    return types.int64(counter, types.int64), lower


def _run_in_threads(function: int, state: int, items: int, scratch: int, share: int, threads: int) -> None:
    """Threads claim items as they finish, since items differ widely in cost."""
    claimed = np.zeros(1, np.int64)
    batch = max(1, items // (16 * threads))
    for thread in numba.prange(threads):
        first = _claim(claimed, batch)
        while first < items:
            for item in range(first, min(first + batch, items)):
                _call(function, state, item, scratch + np.int64(thread) * share)
            first = _claim(claimed, batch)


run_in_threads = compiled(_run_in_threads, parallel={"prange": True, "numpy": False})


@compiled
def run_program(
    program: np.ndarray, passes: int, tiles: np.ndarray, state: int, scratch: int, share: int, threads: int
) -> None:
    """`program` has a row for each operation: its address, and its number of items."""
    for _ in range(passes):
        for step in range(len(program)):
            function, items = program[step, 0], tiles[0] if program[step, 1] == EACH_TILE else program[step, 1]
            if threads > 1 and items > 1:
                run_in_threads(function, state, items, scratch, share, threads)
            else:
                for item in range(items):
                    _call(function, state, item, scratch)
