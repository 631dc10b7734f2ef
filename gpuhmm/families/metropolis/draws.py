"""The draws that need no Metropolis step: of empty states and of a shared rate. Also the move along a ridge."""

import math

from gpuhmm.backends.metropolis.priors import GAMMA, KIND, POWER, SECOND, draw_prior, expand_prior, prior_of, wrapped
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


@inlined
def slide(
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    moves: Pointer,
    sign: int,
    k: int,
    separate: int,
    effect_count: int,
    first_varied: int,
    last_varied: int,
) -> float:
    """A parameter that the states share has its prior counted once."""
    gain = 0.0
    for effect in range(effect_count):
        index = last_varied if effect else first_varied
        prior = prior_of(priors, index)
        before, slope, curvature = expand_prior(prior, shared, parameters[index])
        parameters[index] = wrapped(prior, parameters[index] + sign * moves[effect])
        after, slope, curvature = expand_prior(prior, shared, parameters[index])
        gain += after - before if index < separate or k == 0 else 0.0
    return gain
