"""The gamma prior on a scale or rate that a column's states share."""

import math

from gpuhmm.device.intrinsics import Pointer, Stream, jitted
from gpuhmm.device.variates import draw_log_gamma

# Every family's prior for a column starts with these. The shared value is fixed where its shape is 0.
SHAPE, SHARED_SHAPE, SHARED_RATE, FIRST_FIELD = range(4)


@jitted
def draw_shared_rate(prior: Pointer, rate: float, occupied: int, stream: Stream, column: int) -> float:
    """`rate` is the prior's, plus each occupied state's value that is gamma with the shared rate."""
    return math.exp(draw_log_gamma(prior[SHARED_SHAPE] + occupied * prior[SHAPE], stream, column, 0)) / rate
