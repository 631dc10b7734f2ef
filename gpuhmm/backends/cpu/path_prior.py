"""log p(s | K, α, κ), with the rows integrated out, in the parts that the updates need.

A mixture has counts in the start row alone, and there the weights' concentration takes the place of `initial`.
"""

from gpuhmm.backends.cpu.compiler import jitted
from gpuhmm.backends.cpu.elementary import log_rising
from gpuhmm.backends.cpu.pointers import Record, State


@jitted
def log_cells(state: State, chain: Record, weight: float) -> float:
    """The numerators that depend on the concentration of one cell."""
    total = 0.0
    for row in range(0 if state.mixture else 1, 1 if state.mixture else chain.k_plus + 1):
        for k in range(chain.k_plus):
            count = state.counts[chain.cells + row * chain.room + k]
            if count:
                total += log_rising(weight + chain.stickiness if row == k + 1 else weight, count)
    return total


@jitted
def log_totals(state: State, chain: Record, mass: float) -> float:
    """The denominators of the same rows, each of which has a prior mass of `mass`."""
    total = 0.0
    for row in range(0 if state.mixture else 1, 1 if state.mixture else chain.k_plus + 1):
        total += log_rising(mass, state.margins[chain.states + row].departures)
    return total


@jitted
def log_first_states(state: State, chain: Record, k: int) -> float:
    """The part of the first states' probability that depends on K."""
    return 0.0 if state.mixture else -log_rising(k * state.initial, chain.lanes)


@jitted
def used_cells(state: State, chain: Record) -> int:
    used = 0
    for row in range(0 if state.mixture else 1, 1 if state.mixture else chain.k_plus + 1):
        for k in range(chain.k_plus):
            used += state.counts[chain.cells + row * chain.room + k] > 0
    return used
