"""Counter-based random numbers: a draw is a pure function of its chain, sweep, purpose and two indices."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuhmm.backends.cpu import precise
from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.elementary import minimum
from gpuhmm.backends.cpu.pointers import Record, State
from gpuhmm.backends.cpu.vectors import (
    INTEGERS,
    WIDTH,
    Vector,
    any_of,
    bits_of,
    broadcast,
    doubles,
    floats,
    fma,
    sqrt,
    where,
)

# Purposes, as in kernels/random.cuh.
START, PATH, PHANTOM, REDO, ROWS, EMISSION, AUGMENT, SHARED, ALPHA, STICKINESS, GAMMA, K = range(12)
SLICE, STICK, SPLIT, TABLES, WEIGHTS, MOVE, SIDES, SHARE, CUTS = range(12, 21)

Stream = tuple[int, int, int]  # key, sweep, purpose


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
def stream_of(state: State, chain: Record, purpose: int) -> Stream:
    return chain.key, chain.sweep + 0, purpose + 0  # adding 0 gives every stream the one type


@inlined
def words(stream: Stream, first: Any, second: Any, attempt: int) -> tuple[Any, Any, Any, Any]:
    key, sweep, purpose = stream
    return philox(key, key >> 32, first, second, sweep, (purpose << 24) + attempt)


@inlined
def unit(word: int) -> float:
    """Strictly inside (0, 1)."""
    return (word + 0.5) * 2.0**-32


@inlined
def unit_floats(word: Vector) -> Vector:
    """Strictly inside (0, 1) in float32, so that its product with x is below x."""
    return minimum(fma(floats((word >> 1) & 0x7FFFFFFF), 2.0**-31, 2.0**-32), floats(1 - 2.0**-24))


@jitted
def uniform(stream: Stream, first: int, second: int) -> float:
    return unit(words(stream, first, second, 0)[0])


@inlined
def box_muller(radius: int, angle: int) -> float:
    return math.sqrt(-2 * math.log(unit(radius))) * precise.scalar_cos_pi(unit(angle))


@jitted
def normal(stream: Stream, first: int, second: int) -> float:
    block = words(stream, first, second, 0)
    return box_muller(block[0], block[1])


@jitted
def log_gamma(shape: float, stream: Stream, first: int, second: int) -> float:
    """The log of a Gamma(shape, 1) draw, by Marsaglia and Tsang's method. Logs keep tiny shapes from underflowing."""
    centre = shape + (2 / 3 if shape < 1 else -1 / 3)
    step = 1 / math.sqrt(9 * centre)
    attempt = 0
    while True:
        block = words(stream, first, second, attempt)
        attempt += 1
        x = box_muller(block[0], block[1])
        root = 1 + step * x
        if root <= 0:
            continue
        cube, level = root * root * root, unit(block[2])
        squeezed = level < 1 - 0.0331 * (x * x) * (x * x)
        # The test is negated so that a NaN shape ends the loop.
        if squeezed or not math.log(level) >= 0.5 * x * x + centre * (1 - cube + math.log(cube)):
            return math.log(centre * cube) + (math.log(unit(block[3])) / shape if shape < 1 else 0.0)


@jitted
def try_log_gammas(shapes: Vector, stream: Stream, first: Vector, attempt: int) -> tuple[Vector, int]:
    """One attempt of `log_gamma` for a vector of shapes and first indices, with a bit for each that was rejected."""
    centre = shapes + where(shapes < 1, doubles(2 / 3), -1 / 3)
    block = words(stream, first, 0, attempt)
    x = sqrt(-2 * precise.log(unit(doubles(block[0]))) / (9 * centre)) * precise.cos_pi(unit(doubles(block[1])))
    root = 1 + x
    cube = root * root * root
    log_cube = precise.log(cube)
    rejected = (root <= 0) | (precise.log(unit(doubles(block[2]))) >= centre * (4.5 * x * x + 1 - cube + log_cube))
    drawn = precise.log(centre) + log_cube
    if any_of(shapes < 1):
        drawn += where(shapes < 1, precise.log(unit(doubles(block[3]))) / shapes, 0)
    return drawn, bits_of(rejected)
