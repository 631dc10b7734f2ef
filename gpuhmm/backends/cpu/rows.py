"""Draw the start row and the transition rows from their Dirichlet conditionals, in logs."""

import math

from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.elementary import LEAST_POWER, LN2
from gpuhmm.backends.cpu.pointers import Pointer, Record, State
from gpuhmm.backends.cpu.random import ROWS, log_gamma, stream_of
from gpuhmm.backends.layout import MAX_STATES


def draw_rows(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[state.running[item]]
    stream = stream_of(state, chain, ROWS)
    size = chain.k_plus if state.infinite else chain.k
    for row in range(1 if state.mixture else size + 1):
        first = chain.cells + row * chain.room
        for k in range(size):
            count = state.counts[first + k] if row <= chain.k_plus and k < chain.k_plus else 0
            state.log_rows[first + k] = log_gamma(prior_count(state, chain, row, k) + count, stream, row, k)
        log_rest = -math.inf
        if state.infinite:
            shape = chain.alpha * math.exp(state.margins[chain.states + size].log_tail)
            log_rest = log_gamma(shape, stream, row, MAX_STATES)
        state.margins[chain.states + row].log_rest = normalise(state, first, size + 0, log_rest, 0.0)


@inlined
def prior_count(state: State, chain: Record, row: int, k: int) -> float:
    if state.infinite:
        base = chain.alpha * math.exp(state.margins[chain.states + k].log_weight)
    elif row == 0 and not state.mixture:
        base = state.initial
    else:
        base = chain.alpha / chain.k if state.dynamic else chain.alpha
    return base + chain.stickiness if row == k + 1 else base


@inlined
def probability(log_probability: float) -> float:
    """What this drops is far below the filter's floor, and `log_rows` keeps it for `redo_paths`."""
    return math.exp(log_probability) if log_probability > LEAST_POWER * LN2 else 0.0


@jitted
def normalise(state: State, first: int, size: int, log_rest: float, log_mass: float) -> float:
    """Scale a row of log gamma draws, with its remainder, to sum to `log_mass`, and return the remainder."""
    logs = state.log_rows + first
    best = log_rest
    for k in range(size):
        best = max(best, logs[k])
    total = math.exp(log_rest - best)
    for k in range(size):
        total += probability(logs[k] - best)
    log_total = math.log(total) - log_mass
    for k in range(size):
        logs[k] = (logs[k] - best) - log_total
        state.rows[first + k] = probability(logs[k])
    return (log_rest - best) - log_total
