"""The draws that need no Metropolis step: of the empty states, and of a prior's rate that the states share."""

import math

from gpuhmm.backends.metropolis.priors import GAMMA, KIND, POWER, SECOND, draw_prior, prior_of
from gpuhmm.device.hyperprior import SHARED_RATE, SHARED_SHAPE, draw_shared_rate
from gpuhmm.device.intrinsics import Pointer, Stream, inlined


@inlined
def draw(
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    stream: Stream,
    k: int,
    occupied: int,
    separate: int,
    parameter_count: int,
    all_parameters: int,
) -> None:
    """An empty state's own parameters come from the prior, and the rest from the first state."""
    for index in range(parameter_count if k >= occupied else 0):
        if index < separate:
            parameters[index] = draw_prior(prior_of(priors, index), shared, stream, k, index)
        else:
            parameters[index] = parameters[index - k * all_parameters]


@inlined
def draw_shared(
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    occupied: int,
    stream: Stream,
    size: int,
    separate: int,
    all_parameters: int,
) -> None:
    for index in range(size if priors[SHARED_SHAPE] > 0 else 0):
        prior, rate, count = prior_of(priors, index), priors[SHARED_RATE], occupied if index < separate else 1
        if prior[KIND] == GAMMA and prior[SECOND] == 0:
            for k in range(count):
                rate += math.exp(prior[POWER] * parameters[k * all_parameters + index])
            shared[0] = draw_shared_rate(priors, rate, count, stream, 0)
