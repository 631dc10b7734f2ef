"""List the elements of a vector that a mask picks. It has no branch, which a path's random runs would defeat."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.intrinsics.vectors import WIDTH, Vector, bits_of

BYTE = 8
# For each byte, the places of its set bits and then those of the others.
_PLACES = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(BYTE) & 1), axis=1, kind="stable").astype(np.int8)


@inlined
def list_places(mask: Vector, first: int, out: Pointer) -> int:
    """Write their places, counted from `first`, and return how many there are. It may write up to WIDTH of them."""
    bits = bits_of(mask)
    count = 0
    for offset in range(0, WIDTH, BYTE):
        count += _list_byte(bits >> offset & 0xFF, first + offset, out + count)
    return count


@intrinsic
def _list_byte(typing: Any, byte: Any, first: Any, out: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), BYTE) for bits in (8, 32))
        table = cgutils.global_constant(builder.module, "bit_places", cgutils.make_bytearray(_PLACES.tobytes()))
        row = builder.gep(builder.bitcast(table, narrow.as_pointer()), [arguments[0]])
        start = builder.insert_element(wide(None), builder.trunc(arguments[1], wide.element), cgutils.int32_t(0))
        places = builder.add(
            builder.zext(builder.load(row, align=1), wide), builder.shuffle_vector(start, start, wide(None))
        )
        builder.store(places, builder.bitcast(arguments[2], wide.as_pointer()), align=4)
        return builder.ctpop(arguments[0])

    return types.int64(types.int64, types.int64, out), lower
