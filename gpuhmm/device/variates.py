"""Random variates. Each is a pure function of its stream and two indices."""

import math

from gpuhmm.device.intrinsics import Stream, inlined, jitted, words
from gpuhmm.device.intrinsics.compiler import outlined
from gpuhmm.device.intrinsics.philox import Word
from gpuhmm.device.intrinsics.precise import scalar_cos_pi


@inlined
def unit(word: Word) -> float:
    """Strictly inside (0, 1)."""
    return (word + 0.5) * 2.0**-32


@jitted
def uniform(stream: Stream, first: int, second: int) -> float:
    return unit(words(stream, first, second, 0)[0])


@inlined
def box_muller(radius: Word, angle: Word) -> float:
    return math.sqrt(-2 * math.log(unit(radius))) * scalar_cos_pi(unit(angle))


@jitted
def normal(stream: Stream, first: int, second: int) -> float:
    block = words(stream, first, second, 0)
    return box_muller(block[0], block[1])


@outlined
def draw_log_gamma(shape: float, stream: Stream, first: int, second: int) -> float:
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
