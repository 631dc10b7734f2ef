"""Metropolis moves that split one state in two, or merge two. `docs/method.md` derives the acceptance ratios.

Most attempts are merges, since a hopeless merge is refused before its deal, at almost no cost. K changes with K+,
so that the number of empty states stays the same.

An attempt sets its chain's segments a series of tasks: to find the anchor, to deal, to expand the likelihood
where it isn't conjugate, and to relabel. A short chain does them here. A long one returns with each, for
`move_segments` to do in parallel, and goes on at the next launch.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions.slots import (
    statistics_of,
)
from gpuhmm.backends.cpu.moves.move_segments import do_task, has_task
from gpuhmm.backends.cpu.moves.new_states import clone_first, copy_state, follow_pass, log_marginal, log_pursuit
from gpuhmm.backends.cpu.moves.partition import (
    adopt,
    column_totals,
    copy,
    fold,
    log_partition,
    merged_statistics,
    total_margins,
    trial_counts,
)
from gpuhmm.backends.cpu.moves.sides import ENTRIES, EXITS, is_split, side_sums, side_tallies, tally_count
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import DEAL, EXPAND, FIND, MAX_STATES, MERGE_PASSES, NOTHING, RELABEL, TALLY_FIELDS
from gpuhmm.backends.purposes import MOVE, SHARE
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.philox import words
from gpuhmm.device.intrinsics.pointers import Pointer, call
from gpuhmm.device.special import log_add
from gpuhmm.device.variates import draw_log_gamma, uniform, unit

THRESHOLD, ANCHOR, PURSUIT = 1, 2, 3  # an attempt's random numbers, after those that choose its states


def split_merge(args: Arguments, item: int, scratch: Pointer) -> None:
    chain, move = args.chains[item], args.moves[item]
    if chain.idle or not chain.attempts:
        return
    if move.sweep != chain.sweep:
        _begin(args, chain, move, scratch)
    while move.attempt < chain.attempts:
        if move.task == FIND:
            _place_anchor(args, chain, move)
        elif move.task == DEAL:
            _follow_deal(args, chain, move)
        elif move.task == EXPAND:
            follow_pass(args, chain, move)
        else:
            _propose(args, chain, move, scratch)
        if move.task == EXPAND and move.passes > (MERGE_PASSES + is_split(chain, move) if args.expansion_count else -1):
            _end_passes(args, chain, move, scratch)
        if move.task == NOTHING or (move.task == FIND and chain.segments == 1):
            continue
        if chain.segments > 1 and not (move.task == DEAL and move.stride == 0):
            return
        do_task(args, chain, move, move.anchor_segment + 0, scratch)


@inlined
def _begin(args: Arguments, chain: Record, move: Record, terms: Pointer) -> None:
    for k in range(chain.k_plus):
        args.margins[chain.states + k].log_marginal = log_marginal(args, chain, statistics_of(args, chain, k), k, -1)
    total_margins(args, chain)
    move.current = log_partition(args, chain, args.counts + chain.cells, chain.k_plus + 0, chain.k + 0, terms)
    move.sweep, move.attempt, move.task = chain.sweep, -1, NOTHING


@jitted
def _level(args: Arguments, chain: Record, move: Record, purpose: int) -> float:
    return uniform(stream_of(args, chain, MOVE), move.attempt + 0, purpose + 0)


@inlined
def _propose(args: Arguments, chain: Record, move: Record, terms: Pointer) -> None:
    """Begin the next attempt, if any is left."""
    move.attempt, move.task = move.attempt + 1, NOTHING
    if move.attempt == chain.attempts:
        return
    random = words(stream_of(args, chain, MOVE), move.attempt, 0, 0)
    if unit(random[0]) < chain.split_share:
        if chain.k_plus < MAX_STATES if args.infinite else chain.k < args.k_max:
            move.first, move.second = int(unit(random[1]) * chain.k_plus), chain.k_plus
            move.least, move.task = -math.inf, FIND
    elif chain.k_plus > 1:
        move.second = _pick_small(args, chain, unit(random[1]))
        move.first = (move.second + 1 + int(unit(random[2]) * (chain.k_plus - 1))) % chain.k_plus
        move.log_ratio, move.passes, move.task = _log_merge_ratio(args, chain, move, terms), 0, EXPAND
        if args.expansion_count:
            smaller = min(
                args.margins[chain.states + move.first].occupancy, args.margins[chain.states + move.second].occupancy
            )
            log_chance = log_pursuit(args, chain, move.log_ratio, move.first + 0, move.second + 0, smaller + 0)
            move.log_ratio, move.task = move.log_ratio - log_chance, NOTHING
            if math.log(_level(args, chain, move, PURSUIT)) < log_chance:
                follow_pass(args, chain, move)


@inlined
def _end_passes(args: Arguments, chain: Record, move: Record, terms: Pointer) -> None:
    """A split has been dealt, and is decided. A merge is dealt next, unless even a certain deal wouldn't save it."""
    if not is_split(chain, move):
        move.least = math.log(_level(args, chain, move, THRESHOLD)) - move.log_ratio
        move.task = FIND if move.least < 0 else NOTHING
    elif _decide_split(args, chain, move, terms):
        move.task = NOTHING
    else:
        move.task, move.last = RELABEL, move.second


@inlined
def _log_merge_ratio(args: Arguments, chain: Record, move: Record, terms: Pointer) -> float:
    """All of it but the deal's probability and the passes' part.

    The merge's counts and statistics are left on trial.
    """
    margins, counts, size = args.margins + chain.states, args.counts + chain.cells, chain.k_plus + 0
    first, second, whole = margins[move.first], margins[move.second], margins[min(move.first, move.second)]
    log_ratio = -_log_choice_odds(chain, first.occupancy + 0, second.occupancy + 0, _all_smallness(args, chain))
    for row in range(1 if args.mixture else size + 1):
        copy(counts + row * chain.room, trial_counts(args, chain) + row * chain.room, size)
    fold(args, chain, max(move.first, move.second) + 0, min(move.first, move.second) + 0)
    merged = merged_statistics(args, chain)
    for index in range(args.statistic_count):
        merged[index] = statistics_of(args, chain, move.first)[index] + statistics_of(args, chain, move.second)[index]
    log_part = whole.log_weight
    if args.infinite:
        log_ratio += _log_share_density(args, chain, counts, size, move.first + 0, move.second + 0)
        whole.log_weight = log_add(first.log_weight, second.log_weight)
    move.proposed = log_partition(args, chain, trial_counts(args, chain), size, chain.k - 1, terms)
    whole.log_weight = log_part
    clone_first(args, chain, move)
    margins[size].log_marginal = log_marginal(args, chain, merged, size, 2 * move.attempt)
    log_ratio += margins[size].log_marginal - first.log_marginal - second.log_marginal
    return log_ratio + move.proposed - move.current


@inlined
def _place_anchor(args: Arguments, chain: Record, move: Record) -> None:
    """Choose it uniformly from the points that the segments have just counted, and begin the deal there."""
    segments = args.segments + chain.first_segment
    size = args.margins[chain.states + (move.first if is_split(chain, move) else move.second)].occupancy
    rank, index = int(_level(args, chain, move, ANCHOR) * size), 0
    while index < chain.segments - 1 and rank >= segments[index].members:
        rank, index = rank - segments[index].members, index + 1
    move.anchor_segment, move.anchor_rank = index, rank
    move.task, move.stride, move.dealt, move.log_q = DEAL, 0, 0, 0.0
    for entry in range(2 * args.statistic_count):
        side_sums(args, chain, chain.segments)[entry] = 0
    for entry in range(tally_count(chain)):
        side_tallies(args, chain, chain.segments)[entry] = 0


@inlined
def _follow_deal(args: Arguments, chain: Record, move: Record) -> None:
    """Add up the segments just dealt, and then deal those halfway between, or decide."""
    sums, tallies = side_sums(args, chain, chain.segments), side_tallies(args, chain, chain.segments)
    for index in range(chain.segments):
        if has_task(chain, move, index):
            segment = args.segments[chain.first_segment + index]
            move.log_q, move.dealt = move.log_q + segment.log_q, move.dealt + segment.members
            for entry in range(2 * args.statistic_count):
                sums[entry] += side_sums(args, chain, index)[entry]
            for entry in range(tally_count(chain)):
                tallies[entry] += side_tallies(args, chain, index)[entry]
    stride = move.stride or 1
    while not move.stride and stride < chain.segments:
        stride *= 2
    move.stride = stride // 2
    if not (is_split(chain, move) or move.least < move.log_q):
        move.task = NOTHING
    elif not move.stride:
        if not is_split(chain, move):
            move.task = NOTHING
            if _has_rows(args, chain, move, -1, max(move.first, move.second)):
                _accept_merge(args, chain, move)
        else:
            clone_first(args, chain, move)
            move.log_ratio, move.passes, move.task = -move.log_q, 0, EXPAND
            if args.expansion_count:
                follow_pass(args, chain, move)


@inlined
def _decide_split(args: Arguments, chain: Record, move: Record, terms: Pointer) -> bool:
    margins, counts = args.margins + chain.states, trial_counts(args, chain)
    first, second, log_whole = move.first + 0, move.second + 0, margins[move.first].log_weight
    _count_split(args, chain, move, counts)
    stayed, into_first = column_totals(args, chain, counts, second + 1, first)
    parted, into_second = column_totals(args, chain, counts, second + 1, second)
    if not stayed:
        return False
    total = _all_smallness(args, chain) - _smallness(stayed + parted) + _smallness(stayed) + _smallness(parted)
    log_ratio = _log_choice_odds(chain, stayed, parted, total)
    if args.infinite:
        stream = stream_of(args, chain, SHARE)
        one = draw_log_gamma(into_first * 1.0, stream, move.attempt + 0, 0)
        other = draw_log_gamma(into_second * 1.0, stream, move.attempt + 0, 1)
        margins[first].log_weight = log_whole + one - log_add(one, other)
        margins[second].log_weight = log_whole + other - log_add(one, other)
        log_ratio -= _log_share_density(args, chain, counts, second + 1, first, second)
    proposed = log_partition(args, chain, counts, second + 1, chain.k + 1, terms)
    sums, count = side_sums(args, chain, chain.segments), args.statistic_count
    first_marginal = log_marginal(args, chain, sums, second + 1, 2 * move.attempt)
    second_marginal = log_marginal(args, chain, sums + count, second + 2, 2 * move.attempt + 1)
    log_ratio += proposed - move.current + first_marginal + second_marginal - margins[first].log_marginal
    if args.expansion_count:
        log_ratio += log_pursuit(args, chain, -log_ratio, second + 1, second + 2, min(stayed, parted))
    passed = math.log(_level(args, chain, move, THRESHOLD)) < log_ratio + move.log_ratio
    if not (passed and _has_rows(args, chain, move, 1, -1)):
        margins[first].log_weight = log_whole
        return False
    margins[first].log_marginal, margins[second].log_marginal, move.current = first_marginal, second_marginal, proposed
    copy_state(args, chain, sums, second + 1, first)
    copy_state(args, chain, sums + count, second + 2, second)
    adopt(args, chain, 1, second + 1)
    return True


@inlined
def _has_rows(args: Arguments, chain: Record, move: Record, change: int, gone: int) -> bool:
    """Under a stationary start, a move that has passed must pass again with fresh rows."""
    return not args.stationary or call(args.try_move, (args, chain.number, change, gone, move.attempt)) > 0


@inlined
def _count_split(args: Arguments, chain: Record, move: Record, counts: Pointer) -> None:
    tallies = side_tallies(args, chain, chain.segments)
    for row in range(1 if args.mixture else move.second + 2):
        for k in range(move.second + 1):
            cell = row * chain.room + k
            if k == move.first or k == move.second:
                counts[cell] = tallies[row * TALLY_FIELDS + ENTRIES + (k == move.second)]
            elif row - 1 == move.first or row - 1 == move.second:
                counts[cell] = tallies[k * TALLY_FIELDS + EXITS + (row - 1 == move.second)]
            else:
                counts[cell] = args.counts[chain.cells + cell]


@inlined
def _accept_merge(args: Arguments, chain: Record, move: Record) -> None:
    """The lower label stays, and the last takes the place of the higher."""
    margins, merged = args.margins + chain.states, merged_statistics(args, chain)
    whole, gone, last = min(move.first, move.second), max(move.first, move.second), chain.k_plus - 1
    margins[whole].log_weight = log_add(margins[whole].log_weight, margins[gone].log_weight)
    margins[whole].log_marginal = margins[chain.k_plus].log_marginal
    margins[gone].log_weight, margins[gone].log_marginal = margins[last].log_weight, margins[last].log_marginal
    copy_state(args, chain, merged, chain.k_plus + 0, whole + 0)
    copy_state(args, chain, statistics_of(args, chain, last), last, gone + 0)
    if gone < last:
        fold(args, chain, last, gone + 0)
    adopt(args, chain, -1, last)
    move.task, move.last, move.current = RELABEL, last, move.proposed


@inlined
def _smallness(occupancy: int) -> float:
    """A merge starts from a state chosen by this, as it is mostly small states that come and go."""
    return 1 / math.sqrt(occupancy)


@inlined
def _all_smallness(args: Arguments, chain: Record) -> float:
    total = 0.0
    for k in range(chain.k_plus):
        total += _smallness(args.margins[chain.states + k].occupancy)
    return total


@inlined
def _pick_small(args: Arguments, chain: Record, level: float) -> int:
    level, picked = level * _all_smallness(args, chain), 0
    for k in range(chain.k_plus - 1):
        level -= _smallness(args.margins[chain.states + k].occupancy)
        picked += level >= 0
    return picked


@inlined
def _log_choice_odds(chain: Record, first: int, second: int, total: float) -> float:
    """Of choosing the merge of states of these sizes, with its anchor, against its split with the same anchor.

    Each also picks uniformly among the coarser path's K+ states. `total` is the finer path's smallness.
    """
    return math.log(
        (1 - chain.split_share) / chain.split_share * _smallness(second) / total * (first + second) / second
    )


@jitted
def _log_share_density(args: Arguments, chain: Record, counts: Pointer, size: int, first: int, second: int) -> float:
    """Of the first state's β given the pair's: a beta in the rows that lead to each, as those are near the tables."""
    one, other = args.margins[chain.states + first].log_weight, args.margins[chain.states + second].log_weight
    a = column_totals(args, chain, counts, size, first)[1] * 1.0
    b = column_totals(args, chain, counts, size, second)[1] * 1.0
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return (a - 1) * one + (b - 1) * other - (a + b - 1) * log_add(one, other) - log_beta
