"""A chain's streams of random numbers, and variates a vector at a time."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.device.intrinsics import Stream, Vector, floats, fma, inlined, jitted, precise, where, words
from gpuhmm.device.intrinsics.elementary import minimum
from gpuhmm.device.intrinsics.vectors import any_of, bits_of, doubles, sqrt
from gpuhmm.device.variates import unit


@inlined
def stream_of(args: Arguments, chain: Record, purpose: int) -> Stream:
    return chain.key, chain.sweep + 0, purpose + 0  # adding 0 gives every stream the one type


@inlined
def unit_floats(word: Vector) -> Vector:
    """Strictly inside (0, 1) in float32, so that its product with x is below x."""
    return minimum(fma(floats((word >> 1) & 0x7FFFFFFF), 2.0**-31, 2.0**-32), floats(1 - 2.0**-24))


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
