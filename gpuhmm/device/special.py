"""Special functions."""

import math

from gpuhmm.device.intrinsics.compiler import jitted
from gpuhmm.device.intrinsics.pointers import Pointer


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
