"""Counter-based random words: each is a pure function of its stream and its indices."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.vectors import INTEGERS, WIDTH, broadcast

Stream = tuple[int, int, int]  # key, sweep, purpose
Word = Any  # 32 random bits, or a vector of them


@intrinsic
def philox(typing: Any, key_low: Any, key_high: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Philox4x32-10 (Salmon et al. 2011) of a key and a counter, as scalars or as vectors."""
    kinds = (key_low, key_high, first, second, third, fourth)
    vector = INTEGERS in kinds
    result = types.UniTuple(INTEGERS if vector else types.uint32, 4)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), WIDTH) if vector else ir.IntType(bits) for bits in (32, 64))

        def multiply(word: Any, factor: int) -> tuple[Any, Any]:
            product = builder.mul(builder.and_(word, wide(0xFFFFFFFF)), wide(factor))
            return builder.lshr(product, wide(32)), product

        def widen(value: Any, kind: Any) -> Any:
            if vector:
                return builder.zext(broadcast(context, builder, value, kind, INTEGERS), wide)
            return context.cast(builder, value, kind, types.uint64)

        # Words stay in 64 bits, with junk in the upper half, as narrowing them costs more than a round.
        low, high, *words = map(widen, arguments, kinds)
        for _ in range(10):
            top, bottom = multiply(words[0], 0xD2511F53), multiply(words[2], 0xCD9E8D57)
            mixed = builder.xor(bottom[0], builder.xor(words[1], low)), builder.xor(top[0], builder.xor(words[3], high))
            words = [mixed[0], bottom[1], mixed[1], top[1]]
            low, high = builder.add(low, wide(0x9E3779B9)), builder.add(high, wide(0xBB67AE85))
        return context.make_tuple(builder, result, [builder.trunc(word, narrow) for word in words])

    return result(*kinds), lower


@inlined
def words(stream: Stream, first: Any, second: Any, attempt: int) -> tuple[Any, Any, Any, Any]:
    key, sweep, purpose = stream
    return philox(key, key >> 32, first, second, sweep, (purpose << 24) + attempt)


@inlined
def substream(stream: Stream, part: int) -> Stream:
    return stream[0] + part, stream[1], stream[2]
