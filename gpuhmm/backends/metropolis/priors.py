"""Priors on single parameters, which are sampled on the real line. `families/metropolis/priors.py` makes their rows."""

import math

import numpy as np

from gpuhmm.device.hyperprior import FIRST_FIELD
from gpuhmm.device.intrinsics import Pointer, Stream, inlined, jitted
from gpuhmm.device.special import log_add
from gpuhmm.device.variates import draw_log_gamma, normal, uniform

NORMAL, GAMMA, BETA, CIRCLE = range(4)
KIND, FIRST, SECOND, POWER, LOG_CONSTANT, LONGEST_STEP, PRIOR_FIELDS = range(7)


@inlined
def prior_of(priors: Pointer, index: int) -> Pointer:
    return priors + (FIRST_FIELD + index * PRIOR_FIELDS)


@jitted
def expand_prior(prior: Pointer, shared: Pointer, u: float) -> tuple[float, float, float]:
    """Its log density, its slope, and a curvature that is at least that at its mode."""
    first = prior[FIRST]
    second = prior[SECOND]
    power = prior[POWER]
    if prior[KIND] == NORMAL:
        return prior[LOG_CONSTANT] - 0.5 * ((u - first) / second) ** 2, (first - u) / second**2, 1 / second**2
    if prior[KIND] == GAMMA:
        log_scaled = power * u + math.log(second if second else shared[0])
        scaled = math.exp(log_scaled)
        return (
            prior[LOG_CONSTANT] + first * log_scaled - scaled,
            power * (first - scaled),
            power**2 * max(scaled, first),
        )
    if prior[KIND] == BETA:
        log_sum = log_add(0.0, u)
        mass = first + second
        share = math.exp(u - log_sum)
        curvature = max(mass * share * (1 - share), first * second / mass)
        return prior[LOG_CONSTANT] + first * u - mass * log_sum, first - mass * share, curvature
    return prior[LOG_CONSTANT], 0.0, 0.5


@jitted
def draw_prior(prior: Pointer, shared: Pointer, stream: Stream, k: int, index: int) -> float:
    if prior[KIND] == NORMAL:
        return prior[FIRST] + prior[SECOND] * normal(stream, k, 2 * index)
    if prior[KIND] == CIRCLE:
        return math.pi * (2 * uniform(stream, k, 2 * index) - 1)
    first = draw_log_gamma(prior[FIRST], stream, k, 2 * index)
    if prior[KIND] == BETA:
        return first - draw_log_gamma(prior[SECOND], stream, k, 2 * index + 1)
    return (first - math.log(prior[SECOND] if prior[SECOND] else shared[0])) / prior[POWER]


@inlined
def wrapped(prior: Pointer, u: float) -> float:
    """An angle, or a difference of angles, between −π and π."""
    return u - 2 * math.pi * np.rint(u / (2 * math.pi)) if prior[KIND] == CIRCLE else u
