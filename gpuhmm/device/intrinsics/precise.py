"""Elementary functions for vectors of doubles, good to a few units in the last place.

Calling the C library for each cell of a transition matrix would cost more than the filter.
"""

import math

from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.elementary import LN2, LOG2E, maximum, polynomial
from gpuhmm.device.intrinsics.vectors import Vector, doubles, fma, from_bits, to_bits, where

_ROUNDER = 1.5 * 2**52
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
# Of 2·atanh(r)/r in r², fitted at Chebyshev's points.
_LOG_SERIES = (
    0.16837803381159233,
    0.18121922828201514,
    0.22223434896606797,
    0.28571416016316087,
    0.4000000006177097,
    0.6666666666655285,
    2.0000000000000004,
)
_SINE_SERIES = tuple((-1) ** (power // 2) * math.pi**power / math.factorial(power) for power in range(19, 0, -2))
_STIRLING_SERIES = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_STIRLING_FROM = 8


@inlined
def exp(x: Vector) -> Vector:
    """For x <= 0, and held at e^−700."""
    x = maximum(x, doubles(-700))
    rounded = fma(x, LOG2E, _ROUNDER)
    return from_bits(to_bits(polynomial(fma(rounded - _ROUNDER, -LN2, x), _EXP_SERIES)) + (to_bits(rounded) << 52))


@inlined
def log(x: Vector) -> Vector:
    """For normal, positive x."""
    power = (to_bits(x) - _ROOT_HALF_BITS) >> 52
    mantissa = from_bits(to_bits(x) - (power << 52))
    return _log_of_parts((mantissa - 1) / (mantissa + 1), power)


@inlined
def log_of_sum(x: Vector, excess: Vector) -> Vector:
    """For x = 1 + excess. Near 1 it is found from the excess, which has digits that x has lost."""
    power = (to_bits(x) - _ROOT_HALF_BITS) >> 52
    above = where(power == 0, excess, from_bits(to_bits(x) - (power << 52)) - 1)
    return _log_of_parts(above / (above + 2), power)


@inlined
def _log_of_parts(ratio: Vector, power: Vector) -> Vector:
    """Of 2^power·(1 + ratio)/(1 − ratio)."""
    return fma(ratio, polynomial(ratio * ratio, _LOG_SERIES), doubles(power) * LN2)


@inlined
def cos_pi(x: Vector) -> Vector:
    """For x from 0 to 1."""
    x = 0.5 - x
    return x * polynomial(x * x, _SINE_SERIES)


@inlined
def scalar_cos_pi(x: float) -> float:
    """The C library's branches on its argument, which a random angle defeats."""
    x = 0.5 - x
    even = odd = 0.0
    for index in range(0, len(_SINE_SERIES), 2):  # two halves, to shorten the wait
        odd, even = odd * (x * x) ** 2 + _SINE_SERIES[index], even * (x * x) ** 2 + _SINE_SERIES[index + 1]
    return x * (even + odd * (x * x))


@jitted
def log_rising(x: Vector, count: Vector) -> Vector:
    """log x(x + 1)...(x + count − 1), by Stirling's series at x + 8, with the large terms cancelled before rounding."""
    low = x + _STIRLING_FROM
    high = low + count
    over_low, over_high = 1 / low, 1 / high
    above = below = doubles(1)
    for step in range(_STIRLING_FROM):
        above, below = above * ((x + step) * over_high), below * ((x + count + step) * over_high)
    growth = count * over_low
    rounded = 1 + growth
    log_growth = log(rounded) + (growth - (rounded - 1)) * (low * over_high)
    series = over_high * polynomial(over_high * over_high, _STIRLING_SERIES)
    series -= over_low * polynomial(over_low * over_low, _STIRLING_SERIES)
    return (low - 0.5) * log_growth + count * (log(high) - 1) + series + log(above / below)
