"""Each state's count, sum and sum of squares of one feature, which are the commonest statistics."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined, where
from gpuhmm.device.intrinsics.pointers import as_double_vectors, as_doubles, as_integer_vectors, as_integers, as_vectors
from gpuhmm.device.intrinsics.transposes import load_shorts, ramp
from gpuhmm.device.intrinsics.vectors import doubles

SLOT = 4  # doubles: the three moments, padded to a register
COPIES = 8  # of a state's slot, taken in turn, so that a run of one state doesn't wait on its own last sum
STRIDE = SLOT * COPIES
WINDOW = 128  # steps


@inlined
def sum_moments(args: Arguments, chain: Record, segment: Record, statistics: Pointer, scratch: Pointer) -> None:
    """Gaps and padding go to a spare state before the others, so that no step branches."""
    wide, places = as_doubles(scratch), as_integers(as_doubles(scratch) + WINDOW)
    sums = as_doubles(places + WINDOW)
    for index in range((chain.k_plus + 1) * STRIDE):
        sums[index] = 0
    path, values, stop = args.paths + chain.path, args.values + chain.values, segment.stop
    for first in range(segment.start, stop, WINDOW):
        left = min(stop - first, WINDOW)
        for step in range(0, left, WIDTH):
            narrow = as_vectors(values + first + step)[0]
            labels = where((narrow == narrow) & (ramp() < left - step), load_shorts(path + first + step) + 1, 0)
            as_integer_vectors(places + step)[0] = labels * STRIDE + (ramp() & (COPIES - 1)) * SLOT
            as_double_vectors(wide + step)[0] = doubles(narrow)
        for step in range(0, left, WIDTH):
            for offset in range(WIDTH):
                _add(sums + places[step + offset], wide[step + offset])
    for k in range(chain.k_plus):
        for moment in range(3):
            total = 0.0
            for copy in range(COPIES):
                total += sums[(k + 1) * STRIDE + copy * SLOT + moment]
            statistics[3 * k + moment] = total


@intrinsic
def _add(typing: Any, slot: Any, value: Any) -> Any:
    """slot += (1, v, v, 1) · (1, 1, v, 1). Multiply-adds make the factors sooner than shuffles would."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(ir.DoubleType(), SLOT)
        fma = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), "llvm.fmuladd.v4f64")
        first = builder.insert_element(kind(None), arguments[1], cgutils.int32_t(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, SLOT)(None))
        factors = [
            builder.call(fma, [spread, kind(taken), kind([1.0 - flag for flag in taken])])
            for taken in ([0.0, 1.0, 1.0, 0.0], [0.0, 0.0, 1.0, 0.0])
        ]
        place = builder.bitcast(arguments[0], kind.as_pointer())
        builder.store(builder.call(fma, [*factors, builder.load(place, align=8)]), place, align=8)

    return types.void(slot, types.float64), lower
