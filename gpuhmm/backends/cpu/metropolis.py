"""Random-walk Metropolis on the log of a concentration."""

import math
from collections.abc import Callable

from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.pointers import Record, State
from gpuhmm.backends.cpu.random import Stream, box_muller, unit, words

STEPS = 2
LOG_RANGE = 500  # beyond this doubles fail, and no prior that the config accepts has more than 1e-10 of its mass there


@inlined
def _log_prior(prior: Record, x: float) -> float:
    return prior.power * math.log(x) - prior.rate * x - prior.tail * math.log1p(prior.knee * x)


def metropolis(log_likelihood: Callable[[State, Record, float], float]) -> Callable[..., float]:
    """Make an update from a log-likelihood. `evidence` is about how many counts speak to the value."""
    target = jitted(log_likelihood)

    def update(state: State, chain: Record, value: float, prior: Record, evidence: int, stream: Stream) -> float:
        if prior.power == 0:
            return value
        width = 2.4 / math.sqrt(prior.power + max(evidence, 0))
        current = target(state, chain, value) + _log_prior(prior, value)
        for step in range(STEPS):
            random = words(stream, step, 0, 0)
            proposal = value * math.exp(width * box_muller(random[0], random[1]))
            if abs(math.log(proposal)) < LOG_RANGE:
                proposed = target(state, chain, proposal) + _log_prior(prior, proposal)
                if math.log(unit(random[2])) < proposed - current:
                    value, current = proposal, proposed
        return value

    update.__qualname__ = f"update{log_likelihood.__qualname__}"  # Numba names symbols by this
    return jitted(update)
