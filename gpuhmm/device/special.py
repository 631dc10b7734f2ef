"""Special functions."""

import math

from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.intrinsics.vectors import Vector, doubles, fma, negative, sqrt, where
from gpuhmm.device.intrinsics.whole_range import cos, exp, log

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
NODES = 32  # of the midpoint rule for Bessel's integral, which is then good to the last digits


@inlined
def normal_density(terms: Pointer, value: Vector) -> Vector:
    """log2 of it, from (slope, intercept, peak); 0 if the value is missing."""
    distance = fma(value, terms[0], terms[1])
    return where(value == value, fma(negative(distance), distance, terms[2]), 0)


@jitted
def log_add(left: float, right: float) -> float:
    high, low = max(left, right), min(left, right)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


@jitted
def log_sum(terms: Pointer, count: int) -> float:
    best, total = -math.inf, 0.0
    for index in range(count):
        best = max(best, terms[index])
    for index in range(count):
        total += math.exp(terms[index] - best)
    return best if best == -math.inf else best + math.log(total)


# The gamma functions are for positive x. Each takes Stirling's series at x + 8, and steps back down.


@inlined
def _rising_eight(x: Vector) -> Vector:
    """x(x + 1)...(x + 7), from pairs of factors that are alike but for a constant."""
    pair = x * (x + 7)
    return (pair * (pair + 6)) * ((pair + 10) * (pair + 12))


@inlined
def gammaln(x: Vector) -> Vector:
    far = x > 1e30
    shifted = x + 8
    inverse = 1 / shifted
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680 - square * (1 / 1188)))))
    steps = log(where(far, x, _rising_eight(x))) * where(far, doubles(8), 1)
    return (shifted - 0.5) * log(shifted) - shifted + HALF_LOG_TWO_PI + series - steps


@inlined
def digamma(x: Vector) -> Vector:
    inverse, pair = 1 / (x + 8), x * (x + 7)
    square = inverse * inverse
    series = 0.5 * inverse + square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square * (1 / 240))))
    steps = ((2 * pair + 6) * ((pair + 10) * (pair + 12)) + (2 * pair + 22) * (pair * (pair + 6))) / _rising_eight(x)
    return log(x + 8) - series - (2 * x + 7) * steps


@inlined
def trigamma(x: Vector) -> Vector:
    """To three digits, from the series at x + 1, as it only shapes proposals."""
    inverse = 1 / (x + 1)
    return 1 / (x * x) + inverse * (1 + inverse * (0.5 + inverse * (1 / 6 - inverse * inverse * (1 / 45))))


@jitted
def bessel(order: int, x: Vector) -> Vector:
    """exp(−x)·I(x), for the modified Bessel function of the first kind and x >= 0."""
    width, total = where(x * (math.pi * math.pi) < 196, doubles(math.pi), 14 / sqrt(x)) / NODES, doubles(0)
    for node in range(NODES):
        angle = (node + 0.5) * width
        total += exp(x * (cos(angle) - 1)) * cos(order * angle)
    return total * width / math.pi
