"""Elementary functions of doubles for any argument, with the C library's infinities and NaNs."""

import math

from gpuhmm.device.intrinsics import precise
from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.vectors import Vector, all_of, doubles, where

LEAST_NORMAL = 2.0**-1022
ROUNDER = 1.5 * 2**52  # adding this rounds a double to a whole number


@inlined
def exp(x: Vector) -> Vector:
    return where(x < 709, where(x > -700, precise.exp(x), 0), x * math.inf)


@inlined
def log(x: Vector) -> Vector:
    return _with_limits(precise.log(x), x)


@inlined
def log1p(x: Vector) -> Vector:
    return _with_limits(precise.log_of_sum(1 + x, x), 1 + x)


@inlined
def _with_limits(logs: Vector, x: Vector) -> Vector:
    """Where x is NaN, infinite, or not a normal positive number."""
    if all_of((x >= LEAST_NORMAL) & (x < math.inf)):
        return logs
    return where(x >= LEAST_NORMAL, where(x < math.inf, logs, x), where(x >= 0, doubles(-math.inf), math.nan))


@inlined
def cos(x: Vector) -> Vector:
    turns = x * (0.5 / math.pi)
    turns -= (turns + ROUNDER) - ROUNDER
    return precise.cos_pi(2 * where(turns < 0, 0 - turns, turns))
