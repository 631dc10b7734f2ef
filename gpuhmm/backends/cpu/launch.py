"""Run compiled operations over their items, as a GPU runs kernels over grids.

The threads are Python's, and share the work through counters. Numba's own can't be used after a fork, or by two fits at
once, depending on the library under them.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuhmm.compiling import compiled

EACH_TILE = -1  # as a number of items: as many as `cut_tiles` has just made
SPINS = 100_000  # looks at the counter, some tens of microseconds, before a waiting thread gives up its core
LINE = 8  # counters to a cache line, of which each step has its own


def run_program(
    program: np.ndarray, passes: int, tiles: np.ndarray, idle: Any, args: int, scratch: int, share: int, threads: int
) -> None:
    """Each thread has `share` bytes of scratch, and `idle` is that field of the chains.

    `program` has a row for each operation: its address, its number of items, and whether to skip idle chains for it.
    """
    counters = np.zeros((1 + passes * len(program), LINE), np.int64)

    def work(thread: int) -> None:
        while not _take_items(program, counters, tiles, idle, args, scratch + thread * share, threads):
            time.sleep(0)

    with ThreadPoolExecutor(threads) as pool:
        for thread in range(1, threads):
            pool.submit(work, thread)
        work(0)


@intrinsic
def _call(typing: Any, function: Any, args: Any, item: Any, scratch: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, arguments[2].type, cgutils.voidptr_t])
        args, scratch = (builder.inttoptr(arguments[index], cgutils.voidptr_t) for index in (1, 3))
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [args, arguments[2], scratch])

    return types.void(*[types.int64] * 4), lower


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def _add(typing: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Returns what it was."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", _address(context, builder, signature, arguments), arguments[2], "seq_cst")

    return types.int64(counters, types.int64, types.int64), lower


@intrinsic
def _load(typing: Any, counters: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "seq_cst", 8)

    return types.int64(counters, types.int64), lower


@compiled
def _take_items(
    program: np.ndarray, counters: np.ndarray, tiles: np.ndarray, idle: Any, args: int, scratch: int, threads: int
) -> bool:
    """Returns whether the program has ended, or else after a long wait for the other threads.

    The first counter is the step under way. Each step then has its items claimed and its items done, and the thread
    that does the last begins the next step. So no thread ever waits for one that holds no item.
    """
    while True:
        step = _load(counters, 0)
        if step == len(counters) - 1:
            return True
        function, items, skips = program[step % len(program)]
        items = _load(tiles, 0) if items == EACH_TILE else items
        if _load(counters, 0) != step:  # those may be a later sweep's tiles
            continue
        claims, batch = max(items, 1), max(1, items // (16 * threads) if threads > 1 else items)
        first = _add(counters, (step + 1) * LINE, batch)
        while first < claims:
            for item in range(first, min(first + batch, items)):
                if not (skips and idle[item]):
                    _call(function, args, item, scratch)
            count = min(batch, claims - first)
            if _add(counters, (step + 1) * LINE + 1, count) + count == claims:
                _add(counters, 0, 1)
            first = _add(counters, (step + 1) * LINE, batch)
        spins = 0
        while _load(counters, 0) == step:
            spins += 1
            if spins == SPINS:
                return False
