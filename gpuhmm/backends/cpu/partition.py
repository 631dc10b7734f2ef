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
def merged_statistics(state: State, chain: Record) -> Pointer:
    return statistics_of(state, chain, chain.k_plus + 0)


@inlined
def priors_of(state: State, chain: Record) -> tuple[Pointer, Pointer]:
    """The emissions' prior, and the values that the chain's states share."""
    return state.priors + chain.series * state.columns * state.prior_count, state.shared + chain.number * state.columns


@jitted
def log_marginal(state: State, chain: Record, statistics: Pointer) -> float:
    priors, shared = priors_of(state, chain)
    return family.log_marginal(state, statistics, priors, shared, statistics_of(state, chain, chain.k_plus + 1))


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


@jitted
def column_totals(state: State, chain: Record, counts: Pointer, size: int, k: int) -> tuple[int, int]:
    """A state's time points, and the number of rows that lead to it."""
    total = used = 0
    for row in range(1 if state.mixture else size + 1):
        total, used = total + counts[row * chain.room + k], used + (counts[row * chain.room + k] > 0)
    return total, used


@jitted
def fold(state: State, chain: Record, source: int, target: int) -> None:
    """Move one label's trial counts to another."""
    counts, room = trial_counts(state, chain), chain.room
    for row in range(1 if state.mixture else chain.k_plus + 1):
        counts[row * room + target] += counts[row * room + source]
        counts[row * room + source] = 0
    for k in range(0 if state.mixture else chain.k_plus):
        counts[(target + 1) * room + k] += counts[(source + 1) * room + k]
        counts[(source + 1) * room + k] = 0


@jitted
def adopt(state: State, chain: Record, change: int, size: int) -> None:
    for row in range(1 if state.mixture else size + 1):
        copy(trial_counts(state, chain) + row * chain.room, state.counts + (chain.cells + row * chain.room), size)
    chain.k_plus, chain.k = size, chain.k + change
    total_margins(state, chain)


@jitted
def total_margins(state: State, chain: Record) -> None:
    margins, counts = state.margins + chain.states, state.counts + chain.cells
    for k in range(chain.k_plus):
        margins[k].occupancy = column_totals(state, chain, counts, chain.k_plus + 0, k)[0]
    for row in range(chain.k_plus + 1):
        margins[row].departures = 0
        for k in range(0 if state.mixture and row else chain.k_plus):
            margins[row].departures += counts[row * chain.room + k]


@inlined
def copy(source: Pointer, target: Pointer, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
