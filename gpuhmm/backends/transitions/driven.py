"""A step's transitions under covariates. `logits` has each next state's log2 probability, and then its slopes."""

import math

from gpuhmm.device.intrinsics import Pointer, floats, fma, inlined, jitted, where
from gpuhmm.device.intrinsics.elementary import LEAST_POWER, LN2, exp2
from gpuhmm.device.special import log_add


@inlined
def driven_row(logits: Pointer, covariates: Pointer, row: Pointer, states: int, slope_count: int) -> None:
    """What it drops is far below the filter's floor, as for any other row."""
    best = floats(-math.inf)
    total = floats(0)
    for k in range(states):
        logit = logits[k * (slope_count + 1)]
        for index in range(slope_count):
            logit = fma(logits[k * (slope_count + 1) + 1 + index], covariates[index], logit)
        row[k] = logit
        best = where(logit > best, logit, best)
    for k in range(states):
        row[k] = where(row[k] - best > LEAST_POWER, floats(exp2(row[k] - best)), 0)
        total += row[k]
    scale = 1 / total
    for k in range(states):
        row[k] *= scale


@jitted
def log_driven(logits: Pointer, covariates: Pointer, target: int, states: int, slope_count: int) -> float:
    chosen = 0.0
    total = -math.inf
    for k in range(states):
        logit = LN2 * logits[k * (slope_count + 1)]
        for index in range(slope_count):
            logit += LN2 * logits[k * (slope_count + 1) + 1 + index] * covariates[index]
        chosen = logit if k == target else chosen
        total = log_add(total, logit)
    return chosen - total
