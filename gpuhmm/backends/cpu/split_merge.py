"""Metropolis moves that split one state in two, or merge two. `docs/method.md` derives the acceptance ratios.

Most attempts are merges, since a hopeless merge is refused before its walk, at almost no cost. K changes with K+,
so that the number of empty states stays the same.
"""

import math

from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.elementary import log_add
from gpuhmm.backends.cpu.partition import (
    cell_weight,
    log_partition,
    row_mass,
    side_statistics,
    statistics_of,
    summarise,
    trial_counts,
)
from gpuhmm.backends.cpu.pointers import Pointer, Record, State
from gpuhmm.backends.cpu.random import MOVE, SHARE, log_gamma, stream_of, unit, words
from gpuhmm.backends.cpu.walk import walk
from gpuhmm.backends.layout import MAX_STATES


def split_merge(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[state.running[item]]
    if not chain.collapsible:
        return
    for k in range(chain.k_plus):
        state.margins[chain.states + k].log_marginal = summarise(state, chain, statistics_of(state, chain, k), 0)
    _total_margins(state, chain)
    current = log_partition(state, chain, state.counts + chain.cells, chain.k_plus + 0, chain.k + 0, scratch)
    for attempt in range(state.attempts):
        random = words(stream_of(state, chain, MOVE), attempt, 0, 0)
        threshold = math.log(unit(random[3]))
        if unit(random[0]) < state.split_share:
            if chain.k_plus < MAX_STATES if state.infinite else chain.k < state.k_max:
                current = _try_split(
                    state, chain, int(unit(random[1]) * chain.k_plus), attempt, current, threshold, scratch
                )
        elif chain.k_plus > 1:
            one = _pick_small(state, chain, unit(random[1]))
            other = (one + 1 + int(unit(random[2]) * (chain.k_plus - 1))) % chain.k_plus
            current = _try_merge(state, chain, min(one, other), max(one, other), attempt, current, threshold, scratch)


@jitted
def _try_split(
    state: State, chain: Record, first: int, attempt: int, current: float, threshold: float, terms: Pointer
) -> float:
    """Returns the partition's log probability afterwards, as does `_try_merge`."""
    margins, counts, second = state.margins + chain.states, trial_counts(state, chain), chain.k_plus + 0
    log_whole, size = margins[first].log_weight, margins[first].occupancy
    log_q = _walk(state, chain, first, second, log_whole, chain.k + 1, attempt, -math.inf)
    parted = _column(state, chain, counts, second + 1, second)[0]
    if not parted:
        return current
    if state.infinite:
        stream = stream_of(state, chain, SHARE)
        one = log_gamma(_column(state, chain, counts, second + 1, first)[1] * 1.0, stream, attempt, 0)
        other = log_gamma(_column(state, chain, counts, second + 1, second)[1] * 1.0, stream, attempt, 1)
        margins[first].log_weight = log_whole + one - log_add(one, other)
        margins[second].log_weight = log_whole + other - log_add(one, other)
        log_q += _log_share_density(state, chain, counts, second + 1, first, second)
    proposed = log_partition(state, chain, counts, second + 1, chain.k + 1, terms)
    first_marginal = summarise(state, chain, side_statistics(state, chain, 0), 0)
    second_marginal = summarise(state, chain, side_statistics(state, chain, 1), 1)
    pair = _smallness(size - parted) + _smallness(parted)
    log_ratio = proposed - current + first_marginal + second_marginal - margins[first].log_marginal - log_q
    if not threshold < log_ratio + _log_choice_odds(
        state, pair, _all_smallness(state, chain) - _smallness(size) + pair
    ):
        margins[first].log_weight = log_whole
        _relabel(state, chain, second, first, second)
        return current
    margins[first].log_marginal, margins[second].log_marginal = first_marginal, second_marginal
    _copy(side_statistics(state, chain, 0), statistics_of(state, chain, first), state.statistic_count)
    _copy(side_statistics(state, chain, 1), statistics_of(state, chain, second), state.statistic_count)
    _adopt(state, chain, 1, second + 1)
    return proposed


@jitted
def _try_merge(
    state: State, chain: Record, first: int, second: int, attempt: int, current: float, threshold: float, terms: Pointer
) -> float:
    margins, last = state.margins + chain.states, chain.k_plus - 1
    log_part, log_whole = margins[first].log_weight, log_add(margins[first].log_weight, margins[second].log_weight)
    pair = _smallness(margins[first].occupancy) + _smallness(margins[second].occupancy)
    log_ratio = -_log_choice_odds(state, pair, _all_smallness(state, chain))
    if state.infinite:
        log_ratio += _log_share_density(state, chain, state.counts + chain.cells, last + 1, first, second)
    marginal = _combine(state, chain, first, second)
    margins[first].log_weight = log_whole
    proposed = log_partition(state, chain, trial_counts(state, chain), last + 1, chain.k - 1, terms)
    margins[first].log_weight = log_part
    least = threshold - (
        log_ratio + proposed - current + marginal - margins[first].log_marginal - margins[second].log_marginal
    )
    if not (least < 0 and least < _walk(state, chain, first, second, log_whole, chain.k + 0, attempt, least)):
        return current
    margins[first].log_weight, margins[first].log_marginal = log_whole, _combine(state, chain, first, second)
    _copy(side_statistics(state, chain, 0), statistics_of(state, chain, first), state.statistic_count)
    _copy(statistics_of(state, chain, last), statistics_of(state, chain, second), state.statistic_count)
    margins[second].log_weight, margins[second].log_marginal = margins[last].log_weight, margins[last].log_marginal
    _relabel(state, chain, second, first, last)
    if second < last:
        _fold(state, chain, last, second)
    _adopt(state, chain, -1, last)
    return proposed


@inlined
def _walk(
    state: State, chain: Record, first: int, second: int, log_whole: float, k: int, attempt: int, least: float
) -> float:
    """The walk may depend on nothing that a split and its reverse merge don't share."""
    weight = 0.5 * chain.alpha * math.exp(log_whole) if state.infinite else cell_weight(state, chain, k)
    return walk(state, chain, first, second, weight, row_mass(state, chain, k), attempt, least)


@inlined
def _smallness(occupancy: int) -> float:
    """A merge starts from a state chosen by this, as it is mostly small states that come and go."""
    return 1 / math.sqrt(occupancy)


@inlined
def _all_smallness(state: State, chain: Record) -> float:
    total = 0.0
    for k in range(chain.k_plus):
        total += _smallness(state.margins[chain.states + k].occupancy)
    return total


@inlined
def _pick_small(state: State, chain: Record, level: float) -> int:
    level, picked = level * _all_smallness(state, chain), 0
    for k in range(chain.k_plus - 1):
        level -= _smallness(state.margins[chain.states + k].occupancy)
        picked += level >= 0
    return picked


@inlined
def _log_choice_odds(state: State, pair: float, total: float) -> float:
    """Of choosing the merge against its split. Each also picks uniformly among the coarser path's K+ states."""
    return math.log((1 - state.split_share) / state.split_share * pair / total)


@jitted
def _column(state: State, chain: Record, counts: Pointer, size: int, k: int) -> tuple[int, int]:
    """A state's time points, and the number of rows that lead to it."""
    total = used = 0
    for row in range(1 if state.mixture else size + 1):
        total, used = total + counts[row * chain.room + k], used + (counts[row * chain.room + k] > 0)
    return total, used


@jitted
def _log_share_density(state: State, chain: Record, counts: Pointer, size: int, first: int, second: int) -> float:
    """Of the first state's β given the pair's: a beta in the rows that lead to each, as those are near the tables."""
    one, other = state.margins[chain.states + first].log_weight, state.margins[chain.states + second].log_weight
    a, b = _column(state, chain, counts, size, first)[1] * 1.0, _column(state, chain, counts, size, second)[1] * 1.0
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return (a - 1) * one + (b - 1) * other - (a + b - 1) * log_add(one, other) - log_beta


@jitted
def _combine(state: State, chain: Record, first: int, second: int) -> float:
    """Put a merge's counts and statistics on trial, and return its marginal likelihood."""
    counts, merged = trial_counts(state, chain), side_statistics(state, chain, 0)
    for row in range(1 if state.mixture else chain.k_plus + 1):
        _copy(state.counts + (chain.cells + row * chain.room), counts + row * chain.room, chain.k_plus + 0)
    _fold(state, chain, second, first)
    for index in range(state.statistic_count):
        merged[index] = statistics_of(state, chain, first)[index] + statistics_of(state, chain, second)[index]
    return summarise(state, chain, merged, 0)


@jitted
def _fold(state: State, chain: Record, source: int, target: int) -> None:
    """Move one label's trial counts to another."""
    counts, room = trial_counts(state, chain), chain.room
    for row in range(1 if state.mixture else chain.k_plus + 1):
        counts[row * room + target] += counts[row * room + source]
        counts[row * room + source] = 0
    for k in range(0 if state.mixture else chain.k_plus):
        counts[(target + 1) * room + k] += counts[(source + 1) * room + k]
        counts[(source + 1) * room + k] = 0


@jitted
def _relabel(state: State, chain: Record, source: int, target: int, last: int) -> None:
    """`source` joins `target`, and the last label takes its place."""
    path = state.paths + chain.path
    for position in range(chain.span):
        label = path[position]
        path[position] = target if label == source else source if label == last else label


@jitted
def _adopt(state: State, chain: Record, change: int, size: int) -> None:
    for row in range(1 if state.mixture else size + 1):
        _copy(trial_counts(state, chain) + row * chain.room, state.counts + (chain.cells + row * chain.room), size)
    chain.k_plus, chain.k = size, chain.k + change
    _total_margins(state, chain)


@jitted
def _total_margins(state: State, chain: Record) -> None:
    margins, counts = state.margins + chain.states, state.counts + chain.cells
    for k in range(chain.k_plus):
        margins[k].occupancy = _column(state, chain, counts, chain.k_plus + 0, k)[0]
    for row in range(chain.k_plus + 1):
        margins[row].departures = 0
        for k in range(0 if state.mixture and row else chain.k_plus):
            margins[row].departures += counts[row * chain.room + k]


@inlined
def _copy(source: Pointer, target: Pointer, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
