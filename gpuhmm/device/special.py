"""Special functions."""

import math

from gpuhmm.device.intrinsics import Pointer, Vector, fma, inlined, jitted, where
from gpuhmm.device.intrinsics.vectors import any_of, doubles, negative, sqrt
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


# The gamma functions are for positive x. Each is Stirling's approximation and a polynomial in 1/x, which was fitted at
# Chebyshev's points from 1 up. An x under 1 is stepped up first. Where several are wanted, they share their log.


@inlined
def _from_one(x: Vector) -> Vector:
    return where(x < 1, x + 1, x)


@inlined
def gammaln(x: Vector) -> Vector:
    """Its error is under 1e-11."""
    z = _from_one(x)
    found = fma(z - 0.5, log(z), HALF_LOG_TWO_PI - z) + _stirling_remainder(1 / z)
    if any_of(x < 1):
        found -= where(x < 1, log(x), 0)
    return found


@inlined
def _stirling_remainder(t: Vector) -> Vector:
    square = t * t
    even = fma(square, -4.23109555744e-05, -0.0008442479636415)
    even = fma(fma(even, square, -0.001225387535501), square, 0.0007608858923528)
    even = fma(fma(even, square, -0.002777986624515), square, 0.08333333331314)
    odd = fma(square, 0.0002853916635517, 0.001387882638689)
    odd = fma(fma(odd, square, 0.0001803163619343), square, 3.585058528185e-06)
    odd = fma(odd, square, 4.942694642029e-09)
    return t * fma(odd, t, even)


@inlined
def digamma(x: Vector) -> Vector:
    """Its error is under 1e-8."""
    z = _from_one(x)
    t = 1 / z
    square = t * t
    even = fma(square, 0.002006198234239, 0.006051482820695)
    even = fma(fma(even, square, -0.008280495155619), square, 0.08333335172539)
    odd = fma(square, -0.0003225929695532, -0.005104469461804)
    odd = fma(fma(odd, square, -0.0004654275851874), square, -2.380851641753e-06)
    found = log(z) - t * fma(t, fma(odd, t, even), 0.5)
    if any_of(x < 1):
        found -= where(x < 1, 1 / x, 0)
    return found


@inlined
def trigamma(x: Vector) -> Vector:
    """To three digits, as it only shapes proposals."""
    t = 1 / _from_one(x)
    found = t * fma(t, fma(t, fma(t * t, -1 / 45, 1 / 6), 0.5), 1)
    if any_of(x < 1):
        found += where(x < 1, 1 / (x * x), 0)
    return found


@jitted
def bessel(order: int, x: Vector) -> Vector:
    """exp(−x)·I(x), for the modified Bessel function of the first kind and x >= 0."""
    width, total = where(x * (math.pi * math.pi) < 196, doubles(math.pi), 14 / sqrt(x)) / NODES, doubles(0)
    for node in range(NODES):
        angle = (node + 0.5) * width
        total += exp(x * (cos(angle) - 1)) * cos(order * angle)
    return total * width / math.pi
