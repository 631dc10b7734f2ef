"""Moves between a lane's own layout, with time along the vector, and a tile's, with lanes along it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuhmm.device.intrinsics.vectors import INTEGERS, WIDTH


def _indices(values: Any) -> ir.Constant:
    return ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), list(values))


@intrinsic
def ramp(typing: Any) -> Any:
    """0, 1, ..., WIDTH − 1."""
    return INTEGERS(), lambda *_: _indices(range(WIDTH))


@intrinsic
def transpose(typing: Any, square: Any) -> Any:
    """WIDTH vectors of 32-bit elements, in place, by swapping ever smaller blocks across the diagonal."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = builder.bitcast(arguments[0], context.get_value_type(INTEGERS).as_pointer())
        places = [builder.gep(first, [cgutils.int32_t(row)]) for row in range(WIDTH)]
        rows = [builder.load(place, align=4) for place in places]
        for block in (1 << bit for bit in range(WIDTH.bit_length() - 1)):
            upper = _indices(WIDTH + i - block if i & block else i for i in range(WIDTH))
            lower = _indices(WIDTH + i if i & block else i + block for i in range(WIDTH))
            rows = [
                builder.shuffle_vector(rows[row & ~block], rows[row | block], lower if row & block else upper)
                for row in range(WIDTH)
            ]
        for row, place in zip(rows, places, strict=True):
            builder.store(row, place, align=4)

    return types.void(square), lower


@intrinsic
def store_shorts(typing: Any, target: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        shorts = builder.trunc(arguments[1], ir.VectorType(ir.IntType(16), WIDTH))
        builder.store(shorts, builder.bitcast(arguments[0], shorts.type.as_pointer()), align=2)

    return types.void(target, INTEGERS), lower


@intrinsic
def load_shorts(typing: Any, source: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shorts = builder.load(builder.bitcast(arguments[0], ir.VectorType(ir.IntType(16), WIDTH).as_pointer()), align=2)
        return builder.sext(shorts, context.get_value_type(INTEGERS))

    return INTEGERS(source), lower
