"""The probability of a path as a partition of the time points, with the rows and the emissions integrated out.

The moves work in parts of a chain's slot that are idle while they run: trial counts in `log_rows`, and statistics in
the entries after the occupied states'.
"""

import math

from gpuhmm.backends.cpu import family
from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.pointers import Pointer, Record, State, as_integers
from gpuhmm.backends.cpu.terms import add_term, evaluate


@inlined
def trial_counts(state: State, chain: Record) -> Pointer:
    return as_integers(state.log_rows + chain.cells)


@inlined
def statistics_of(state: State, chain: Record, k: int) -> Pointer:
    return state.statistics + (chain.states + k) * state.statistic_count


@inlined
def side_statistics(state: State, chain: Record, side: int) -> Pointer:
    return statistics_of(state, chain, chain.k_plus + side)


@inlined
def predictor(state: State, chain: Record, side: int) -> Pointer:
    """Twice as long as a state's statistics."""
    return statistics_of(state, chain, chain.k_plus + 2 + 2 * side)


@jitted
def summarise(state: State, chain: Record, statistics: Pointer, side: int) -> float:
    """Set a side's predictor from statistics, and return their log marginal likelihood."""
    priors = state.priors + chain.series * state.columns * state.prior_count
    return family.summarise(
        state, statistics, priors, state.shared + chain.number * state.columns, predictor(state, chain, side)
    )


@inlined
def cell_weight(state: State, chain: Record, k: int) -> float:
    """With K states, for the telescoping models."""
    return chain.alpha / k if state.dynamic else chain.alpha


@inlined
def row_mass(state: State, chain: Record, k: int) -> float:
    return (chain.alpha if state.dynamic or state.infinite else k * chain.alpha) + chain.stickiness


@jitted
def log_partition(state: State, chain: Record, counts: Pointer, size: int, k: int, terms: Pointer) -> float:
    """Of these counts over `size` labels, some perhaps unused, jointly with K = k, or for the infinite model with β."""
    rows, own_start = 1 if state.mixture else size + 1, not (state.infinite or state.mixture)
    held = occupied = 0
    log_weights = 0.0
    for column in range(size):
        log_weight, before = state.margins[chain.states + column].log_weight, held
        weight = chain.alpha * math.exp(log_weight) if state.infinite else cell_weight(state, chain, k)
        for row in range(rows):
            prior = (
                state.initial if own_start and not row else weight + (chain.stickiness if row == column + 1 else 0.0)
            )
            held = add_term(terms, held, prior, 0.0, counts[row * chain.room + column], 1)
        if held > before:
            occupied, log_weights = occupied + 1, log_weights + log_weight
    for row in range(rows):
        total = 0
        for column in range(size):
            total += counts[row * chain.room + column]
        start_mass = k * state.initial if own_start else chain.alpha * (1 if state.infinite or state.dynamic else k)
        held = add_term(terms, held, row_mass(state, chain, k) if row else start_mass, 0.0, total, -1)
    if state.infinite:
        return evaluate(terms, held, 0.0) + occupied * math.log(chain.gamma) - log_weights
    return evaluate(terms, held, 0.0) + state.k_weights[occupied * (state.k_max + 1) + k]
