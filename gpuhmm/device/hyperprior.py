"""The gamma prior on a scale or rate that a column's states share."""

import math
from typing import Any

from gpuhmm.device.intrinsics import Pointer, Stream, inlined, jitted
from gpuhmm.device.variates import draw_log_gamma

# Every family's prior for a column starts with these. The shared value is fixed where its shape is 0.
SHAPE, SHARED_SHAPE, SHARED_RATE, FIRST_FIELD = range(4)


@jitted
def draw_shared_rate(prior: Pointer, rate: float, occupied: int, stream: Stream, column: int) -> float:
    """`rate` is the prior's, plus each occupied state's value that is gamma with the shared rate."""
    return math.exp(draw_log_gamma(prior[SHARED_SHAPE] + occupied * prior[SHAPE], stream, column, 0)) / rate


@inlined
def draw_shared(
    shared_term: Any,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    all_parameters: int,
    occupied: int,
    stream: Stream,
    columns: int,
    feature_count: int,
    prior_count: int,
) -> None:
    """For a conjugate family, whose `shared_term` gives one state's value in one column."""
    for column in range(columns):
        prior = priors + column * (prior_count // columns)
        if prior[SHARED_SHAPE] > 0:
            rate = prior[SHARED_RATE]
            for k in range(occupied):
                rate += shared_term(parameters + k * all_parameters, column, columns, feature_count)
            shared[column] = draw_shared_rate(prior, rate, occupied, stream, column)
