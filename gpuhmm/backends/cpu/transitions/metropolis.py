"""Random-walk Metropolis on the log of a concentration."""

import math

from gpuhmm.backends.cpu.arguments import Record
from gpuhmm.backends.cpu.transitions.terms import evaluate
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.philox import Stream, words
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.variates import box_muller, unit

STEPS = 2
LOG_RANGE = 500  # beyond this doubles fail, and no prior that the config accepts has over 1e-10 of its mass there


@jitted
def metropolis(
    value: float, prior: Record, terms: Pointer, size: int, power: int, evidence: int, stream: Stream
) -> float:
    """The likelihood is value^power times the terms. `evidence` is about how many counts speak to the value."""
    width = 2.4 / math.sqrt(prior.power + max(evidence, 0))
    log_value = math.log(value)
    current = _target(value, log_value, prior, terms, size, power)
    for step in range(STEPS):
        random = words(stream, step, 0, 0)
        change = width * box_muller(random[0], random[1])
        if abs(log_value + change) < LOG_RANGE:
            proposal = value * math.exp(change)
            proposed = _target(proposal, log_value + change, prior, terms, size, power)
            if math.log(unit(random[2])) < proposed - current:
                value, log_value, current = proposal, log_value + change, proposed
    return value


@inlined
def _target(x: float, log_x: float, prior: Record, terms: Pointer, size: int, power: int) -> float:
    tail = prior.tail * math.log1p(prior.knee * x) if prior.tail else 0.0
    return evaluate(terms, size, x) + ((prior.power + power) * log_x - prior.rate * x - tail)
