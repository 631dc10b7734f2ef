"""Random-walk Metropolis on the log of a concentration: α, κ or γ."""

import math
from typing import Any

from gpuhmm.backends.cpu.arguments import Arguments, Chain, Record
from gpuhmm.device.intrinsics import Stream, inlined, words
from gpuhmm.device.variates import box_muller, uniform, unit

STEPS = 2
LOG_RANGE = 500  # beyond this doubles fail, and no prior that the config accepts has over 1e-10 of its mass there


@inlined
def random_walk(
    args: Arguments, chain: Chain, likelihood: Any, given: Any, x: float, prior: Record, evidence: float, stream: Stream
) -> float:
    """The next value after `x`, whose log-likelihood is `likelihood(args, chain, given, x)`.

    `evidence` is about how many counts bear on the value, and sets the length of the steps.
    """
    if not prior.power:  # it is fixed
        return x
    width = 2.4 / math.sqrt(prior.power + max(evidence, 0.0))
    log_x = math.log(x)
    current = likelihood(args, chain, given, x) + _log_prior(prior, x, log_x)
    for step in range(STEPS):
        random = words(stream, step, 0, 0)
        change = width * box_muller(random[0], random[1])
        if abs(log_x + change) < LOG_RANGE:
            proposal = x * math.exp(change)
            proposed = likelihood(args, chain, given, proposal) + _log_prior(prior, proposal, log_x + change)
            has_rows = args.stationary or args.numbered or args.slope_count > 0
            level = uniform(stream, step, 1) if has_rows else unit(random[2])  # either will do; each keeps its seeds
            if math.log(level) < proposed - current:
                x = proposal
                log_x += change
                current = proposed
    return x


@inlined
def _log_prior(prior: Record, x: float, log_x: float) -> float:
    tail = prior.tail * math.log1p(prior.knee * x) if prior.tail else 0.0
    return prior.power * log_x - prior.rate * x - tail
