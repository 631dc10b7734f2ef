"""Elementary functions for vectors of floats."""

import math

from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.vectors import Vector, floats, fma, from_bits, to_bits, where

LN2 = math.log(2)
LOG2E = 1 / LN2
LEAST_POWER = -110  # of two: the smallest factor that the scaled filter multiplies by
_ROUNDER = 1.5 * 2**23  # adding this rounds a float32 to a whole number, held in the low bits
# Fitted for the least relative error, which is 9e-8.
_EXP2_SERIES = (0.0013264727630, 0.0096715126462, 0.0555073374175, 0.2402224208526, 0.6931469776003, 1.0)
_LOG2_SERIES = tuple(2 * LOG2E / power for power in range(9, 0, -2))
_ROOT_HALF_BITS = 0x3F3504F3


@inlined
def maximum(candidate: Vector, best: Vector) -> Vector:
    """A NaN candidate loses, as in CUDA's fmaxf."""
    return where(candidate > best, candidate, best)


@inlined
def minimum(candidate: Vector, best: Vector) -> Vector:
    return where(candidate < best, candidate, best)


@inlined
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    result = fma(x, coefficients[0], coefficients[1])
    for index in range(2, len(coefficients)):
        result = fma(result, x, coefficients[index])
    return result


@inlined
def exp2(x: Vector) -> Vector:
    """For x <= 0, and held at 2^LEAST_POWER, which keeps subnormals, slow on many CPUs, out of the filter."""
    x = maximum(x, floats(LEAST_POWER))
    rounded = x + _ROUNDER
    return from_bits(to_bits(exp2_near_zero(x - (rounded - _ROUNDER))) + (to_bits(rounded) << 23))


@inlined
def exp2_near_zero(x: Vector) -> Vector:
    """For x within a half of 0."""
    return polynomial(x, _EXP2_SERIES)


@inlined
def power_of_two(power: Vector) -> Vector:
    """For a whole number up to 127. It is 0 under −126, and for NaN."""
    return from_bits(to_bits(maximum(power, floats(-127)) + (_ROUNDER + 127)) << 23)


@inlined
def exponent_of(x: Vector) -> Vector:
    """Of two, for x that is normal and positive, or 0."""
    return where(x > 0, floats((to_bits(x) >> 23) - 127), -math.inf)


@inlined
def mantissa_of(x: Vector) -> Vector:
    """From 1 up to 2."""
    return from_bits((to_bits(x) & 0x7FFFFF) | 0x3F800000)


@inlined
def log2(x: Vector) -> Vector:
    """For normal, positive x."""
    power = (to_bits(x) - _ROOT_HALF_BITS) >> 23
    mantissa = from_bits(to_bits(x) - (power << 23))
    ratio = (mantissa - 1) / (mantissa + 1)
    return fma(ratio, polynomial(ratio * ratio, _LOG2_SERIES), floats(power))
