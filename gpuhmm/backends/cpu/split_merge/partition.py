"""The probability of a path as a partition of the time points, with the rows and the emissions integrated out.

The proposals work in parts of a chain's slot that are idle while they run: trial counts in `log_rows`, and statistics
and parameters in the entries after the occupied states'.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions.slots import statistics_of
from gpuhmm.backends.cpu.transitions.terms import add_term, evaluate
from gpuhmm.device.intrinsics import Pointer, inlined, jitted
from gpuhmm.device.intrinsics.pointers import as_integers
from gpuhmm.device.triangular import copy


@inlined
def trial_counts(args: Arguments, chain: Record) -> Pointer:
    return as_integers(args.log_rows + chain.cells)


@inlined
def merged_statistics(args: Arguments, chain: Record) -> Pointer:
    return statistics_of(args, chain, chain.k_plus + 0)


@inlined
def cell_weight(args: Arguments, chain: Record, k: int) -> float:
    """With K states, for the telescoping models."""
    return chain.alpha / k if args.dynamic else chain.alpha


@inlined
def row_mass(args: Arguments, chain: Record, k: int) -> float:
    return (chain.alpha if args.dynamic or args.infinite else k * chain.alpha) + chain.stickiness


@jitted
def log_partition(args: Arguments, chain: Record, counts: Pointer, size: int, k: int, terms: Pointer) -> float:
    """Of these counts over `size` labels, some perhaps unused, jointly with K = k, or for the infinite model with β."""
    rows = 1 if args.mixture else size + 1
    own_start = not (args.infinite or args.mixture)
    held = occupied = 0
    log_weights = 0.0
    for column in range(size):
        log_weight = args.margins[chain.states + column].log_weight
        before = held
        weight = chain.alpha * math.exp(log_weight) if args.infinite else cell_weight(args, chain, k)
        for row in range(rows):
            prior = args.initial if own_start and not row else weight + (chain.stickiness if row == column + 1 else 0.0)
            held = add_term(terms, held, prior, 0.0, counts[row * chain.room + column], 1)
        if held > before:
            occupied = occupied + 1
            log_weights = log_weights + log_weight
    for row in range(rows):
        total = 0
        for column in range(size):
            total += counts[row * chain.room + column]
        start_mass = k * args.initial if own_start else chain.alpha * (1 if args.infinite or args.dynamic else k)
        held = add_term(terms, held, row_mass(args, chain, k) if row else start_mass, 0.0, total, -1)
    if args.infinite:
        return evaluate(terms, held, 0.0) + occupied * math.log(chain.gamma) - log_weights
    held = add_term(terms, held, max(k + 1.0 - chain.named, 1.0), 0.0, chain.named, -1)  # these have only one labelling
    return evaluate(terms, held, 0.0) + args.k_weights[occupied * (args.k_max + 1) + k]


@jitted
def column_totals(args: Arguments, chain: Record, counts: Pointer, size: int, k: int) -> tuple[int, int]:
    """A state's time points, and the number of rows that lead to it."""
    total = used = 0
    for row in range(1 if args.mixture else size + 1):
        total = total + counts[row * chain.room + k]
        used = used + (counts[row * chain.room + k] > 0)
    return total, used


@jitted
def fold(args: Arguments, chain: Record, source: int, target: int) -> None:
    """Move one label's trial counts to another."""
    counts = trial_counts(args, chain)
    room = chain.room
    for row in range(1 if args.mixture else chain.k_plus + 1):
        counts[row * room + target] += counts[row * room + source]
        counts[row * room + source] = 0
    for k in range(0 if args.mixture else chain.k_plus):
        counts[(target + 1) * room + k] += counts[(source + 1) * room + k]
        counts[(source + 1) * room + k] = 0


@jitted
def adopt(args: Arguments, chain: Record, change: int, size: int) -> None:
    for row in range(1 if args.mixture else size + 1):
        copy(trial_counts(args, chain) + row * chain.room, args.counts + (chain.cells + row * chain.room), size)
    chain.k_plus = size
    chain.k = chain.k + change
    total_margins(args, chain)


@jitted
def total_margins(args: Arguments, chain: Record) -> None:
    margins = args.margins + chain.states
    counts = args.counts + chain.cells
    for k in range(chain.k_plus):
        margins[k].occupancy = column_totals(args, chain, counts, chain.k_plus + 0, k)[0]
    for row in range(chain.k_plus + 1):
        margins[row].departures = 0
        for k in range(0 if args.mixture and row else chain.k_plus):
            margins[row].departures += counts[row * chain.room + k]
