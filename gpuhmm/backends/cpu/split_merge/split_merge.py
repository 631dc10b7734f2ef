"""Metropolis proposals that split one state in two, or merge two. `docs/method.md` derives the acceptance ratios.

Most attempts are merges, since a hopeless merge is refused before its deal, at almost no cost. K changes with K+,
so that the number of empty states stays the same.

An attempt sets its chain's segments a series of tasks: to find the anchor, to deal, to expand the likelihood
where it isn't conjugate, and to relabel. A short chain does them here. A long one returns with each, for
`proposal_segments` to do in parallel, and goes on at the next launch.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions.slots import statistics_of
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.cpu.split_merge import partition
from gpuhmm.backends.cpu.split_merge.new_states import clone_first, copy_state, follow_pass, log_marginal, log_pursuit
from gpuhmm.backends.cpu.split_merge.partition import column_totals, log_partition, trial_counts
from gpuhmm.backends.cpu.split_merge.proposal_segments import do_task, has_task
from gpuhmm.backends.cpu.split_merge.sides import ENTRIES, EXITS, is_split, side_sums, side_tallies, tally_count
from gpuhmm.backends.layout import DEAL, EXPAND, FIND, MAX_STATES, MERGE_PASSES, NOTHING, RELABEL, TALLY_FIELDS
from gpuhmm.backends.purposes import ATTEMPT, SHARE
from gpuhmm.device.intrinsics import Pointer, inlined, jitted, words
from gpuhmm.device.intrinsics.pointers import call
from gpuhmm.device.special import log_add
from gpuhmm.device.triangular import copy
from gpuhmm.device.variates import draw_log_gamma, uniform, unit

THRESHOLD, ANCHOR, PURSUIT = range(1, 4)  # an attempt's random numbers, after those that choose its states


def split_merge(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    proposal = args.proposals[item]
    if not chain.attempts:
        return
    if proposal.sweep != chain.sweep:
        _begin(args, chain, proposal, scratch)
    while proposal.attempt < chain.attempts:
        if proposal.task == FIND:
            _place_anchor(args, chain, proposal)
        elif proposal.task == DEAL:
            _follow_deal(args, chain, proposal)
        elif proposal.task == EXPAND:
            follow_pass(args, chain, proposal)
        else:
            _propose(args, chain, proposal, scratch)
        if proposal.task == EXPAND and proposal.passes > (
            MERGE_PASSES + is_split(chain, proposal) if args.expansion_count else -1
        ):
            _end_passes(args, chain, proposal, scratch)
        if proposal.task == NOTHING or (proposal.task == FIND and chain.segments == 1):
            continue
        if chain.segments > 1 and not (proposal.task == DEAL and proposal.stride == 0):
            return
        do_task(args, chain, proposal, proposal.anchor_segment + 0, scratch)


@inlined
def _begin(args: Arguments, chain: Record, proposal: Record, terms: Pointer) -> None:
    for k in range(chain.k_plus):
        args.margins[chain.states + k].log_marginal = log_marginal(args, chain, statistics_of(args, chain, k), k, -1)
    partition.total_margins(args, chain)
    proposal.current = log_partition(args, chain, args.counts + chain.cells, chain.k_plus + 0, chain.k + 0, terms)
    proposal.sweep = chain.sweep
    proposal.attempt = -1
    proposal.task = NOTHING


@jitted
def _level(args: Arguments, chain: Record, proposal: Record, purpose: int) -> float:
    return uniform(stream_of(args, chain, ATTEMPT), proposal.attempt + 0, purpose + 0)


@inlined
def _propose(args: Arguments, chain: Record, proposal: Record, terms: Pointer) -> None:
    """Begin the next attempt, if any is left."""
    proposal.attempt = proposal.attempt + 1
    proposal.task = NOTHING
    if proposal.attempt == chain.attempts:
        return
    random = words(stream_of(args, chain, ATTEMPT), proposal.attempt, 0, 0)
    if unit(random[0]) < chain.split_share:
        if chain.k_plus < MAX_STATES if args.infinite else chain.k < args.k_max:
            proposal.first = int(unit(random[1]) * chain.k_plus)
            proposal.second = chain.k_plus
            proposal.least = -math.inf
            proposal.task = FIND
    elif chain.k_plus > 1:
        proposal.second = _pick_small(args, chain, unit(random[1]))
        proposal.first = (proposal.second + 1 + int(unit(random[2]) * (chain.k_plus - 1))) % chain.k_plus
        proposal.log_ratio = _log_merge_ratio(args, chain, proposal, terms)
        proposal.passes = 0
        proposal.task = EXPAND
        if args.expansion_count:
            smaller = min(
                args.margins[chain.states + proposal.first].occupancy,
                args.margins[chain.states + proposal.second].occupancy,
            )
            log_chance = log_pursuit(
                args, chain, proposal.log_ratio, proposal.first + 0, proposal.second + 0, smaller + 0
            )
            proposal.log_ratio = proposal.log_ratio - log_chance
            proposal.task = NOTHING
            if math.log(_level(args, chain, proposal, PURSUIT)) < log_chance:
                follow_pass(args, chain, proposal)


@inlined
def _end_passes(args: Arguments, chain: Record, proposal: Record, terms: Pointer) -> None:
    """A split has been dealt, and is decided. A merge is dealt next, unless even a certain deal wouldn't save it."""
    if not is_split(chain, proposal):
        proposal.least = math.log(_level(args, chain, proposal, THRESHOLD)) - proposal.log_ratio
        proposal.task = FIND if proposal.least < 0 else NOTHING
    elif _decide_split(args, chain, proposal, terms):
        proposal.task = NOTHING
    else:
        proposal.task = RELABEL
        proposal.last = proposal.second


@inlined
def _log_merge_ratio(args: Arguments, chain: Record, proposal: Record, terms: Pointer) -> float:
    """All of it but the deal's probability and the passes' part.

    The merge's counts and statistics are left on trial.
    """
    margins = args.margins + chain.states
    counts = args.counts + chain.cells
    size = chain.k_plus + 0
    first = margins[proposal.first]
    second = margins[proposal.second]
    whole = margins[min(proposal.first, proposal.second)]
    log_ratio = -_log_choice_odds(chain, first.occupancy + 0, second.occupancy + 0, _all_smallness(args, chain))
    for row in range(1 if args.mixture else size + 1):
        copy(counts + row * chain.room, trial_counts(args, chain) + row * chain.room, size)
    partition.fold(args, chain, max(proposal.first, proposal.second) + 0, min(proposal.first, proposal.second) + 0)
    merged = partition.merged_statistics(args, chain)
    for index in range(args.statistic_count):
        merged[index] = (
            statistics_of(args, chain, proposal.first)[index] + statistics_of(args, chain, proposal.second)[index]
        )
    log_part = whole.log_weight
    if args.infinite:
        log_ratio += _log_share_density(args, chain, counts, size, proposal.first + 0, proposal.second + 0)
        whole.log_weight = log_add(first.log_weight, second.log_weight)
    proposal.proposed = log_partition(args, chain, trial_counts(args, chain), size, chain.k - 1, terms)
    whole.log_weight = log_part
    clone_first(args, chain, proposal)
    margins[size].log_marginal = log_marginal(args, chain, merged, size, 2 * proposal.attempt)
    log_ratio += margins[size].log_marginal - first.log_marginal - second.log_marginal
    return log_ratio + proposal.proposed - proposal.current


@inlined
def _place_anchor(args: Arguments, chain: Record, proposal: Record) -> None:
    """Choose it uniformly from the points that the segments have just counted, and begin the deal there."""
    segments = args.segments + chain.first_segment
    size = args.margins[chain.states + (proposal.first if is_split(chain, proposal) else proposal.second)].occupancy
    rank = int(_level(args, chain, proposal, ANCHOR) * size)
    index = 0
    while index < chain.segments - 1 and rank >= segments[index].members:
        rank = rank - segments[index].members
        index = index + 1
    proposal.anchor_segment = index
    proposal.anchor_rank = rank
    proposal.task = DEAL
    proposal.stride = 0
    proposal.dealt = 0
    proposal.log_q = 0.0
    for entry in range(2 * args.statistic_count):
        side_sums(args, chain, chain.segments)[entry] = 0
    for entry in range(tally_count(chain)):
        side_tallies(args, chain, chain.segments)[entry] = 0


@inlined
def _follow_deal(args: Arguments, chain: Record, proposal: Record) -> None:
    """Add up the segments just dealt, and then deal those halfway between, or decide."""
    sums = side_sums(args, chain, chain.segments)
    tallies = side_tallies(args, chain, chain.segments)
    for index in range(chain.segments):
        if has_task(chain, proposal, index):
            segment = args.segments[chain.first_segment + index]
            proposal.log_q = proposal.log_q + segment.log_q
            proposal.dealt = proposal.dealt + segment.members
            for entry in range(2 * args.statistic_count):
                sums[entry] += side_sums(args, chain, index)[entry]
            for entry in range(tally_count(chain)):
                tallies[entry] += side_tallies(args, chain, index)[entry]
    stride = proposal.stride or 1
    while not proposal.stride and stride < chain.segments:
        stride *= 2
    proposal.stride = stride // 2
    if not (is_split(chain, proposal) or proposal.least < proposal.log_q):
        proposal.task = NOTHING
    elif not proposal.stride:
        if not is_split(chain, proposal):
            proposal.task = NOTHING
            if _has_rows(args, chain, proposal, -1, max(proposal.first, proposal.second)):
                _accept_merge(args, chain, proposal)
        else:
            clone_first(args, chain, proposal)
            proposal.log_ratio = -proposal.log_q
            proposal.passes = 0
            proposal.task = EXPAND
            if args.expansion_count:
                follow_pass(args, chain, proposal)


@inlined
def _decide_split(args: Arguments, chain: Record, proposal: Record, terms: Pointer) -> bool:
    margins = args.margins + chain.states
    counts = trial_counts(args, chain)
    first = proposal.first + 0
    second = proposal.second + 0
    log_whole = margins[proposal.first].log_weight
    _count_split(args, chain, proposal, counts)
    stayed, into_first = column_totals(args, chain, counts, second + 1, first)
    parted, into_second = column_totals(args, chain, counts, second + 1, second)
    if not stayed:
        return False
    total = _all_smallness(args, chain) - _smallness(stayed + parted) + _smallness(stayed) + _smallness(parted)
    log_ratio = _log_choice_odds(chain, stayed, parted, total)
    if args.infinite:
        stream = stream_of(args, chain, SHARE)
        one = draw_log_gamma(into_first * 1.0, stream, proposal.attempt + 0, 0)
        other = draw_log_gamma(into_second * 1.0, stream, proposal.attempt + 0, 1)
        margins[first].log_weight = log_whole + one - log_add(one, other)
        margins[second].log_weight = log_whole + other - log_add(one, other)
        log_ratio -= _log_share_density(args, chain, counts, second + 1, first, second)
    proposed = log_partition(args, chain, counts, second + 1, chain.k + 1, terms)
    sums = side_sums(args, chain, chain.segments)
    count = args.statistic_count
    first_marginal = log_marginal(args, chain, sums, second + 1, 2 * proposal.attempt)
    second_marginal = log_marginal(args, chain, sums + count, second + 2, 2 * proposal.attempt + 1)
    log_ratio += proposed - proposal.current + first_marginal + second_marginal - margins[first].log_marginal
    if args.expansion_count:
        log_ratio += log_pursuit(args, chain, -log_ratio, second + 1, second + 2, min(stayed, parted))
    passed = math.log(_level(args, chain, proposal, THRESHOLD)) < log_ratio + proposal.log_ratio
    if not (passed and _has_rows(args, chain, proposal, 1, -1)):
        margins[first].log_weight = log_whole
        return False
    margins[first].log_marginal = first_marginal
    margins[second].log_marginal = second_marginal
    proposal.current = proposed
    copy_state(args, chain, sums, second + 1, first)
    copy_state(args, chain, sums + count, second + 2, second)
    partition.adopt(args, chain, 1, second + 1)
    return True


@inlined
def _has_rows(args: Arguments, chain: Record, proposal: Record, change: int, gone: int) -> bool:
    """Under a stationary start, a proposal that has passed must pass again with fresh rows."""
    return not args.stationary or call(args.try_proposal, (args, chain.number, change, gone, proposal.attempt)) > 0


@inlined
def _count_split(args: Arguments, chain: Record, proposal: Record, counts: Pointer) -> None:
    tallies = side_tallies(args, chain, chain.segments)
    for row in range(1 if args.mixture else proposal.second + 2):
        for k in range(proposal.second + 1):
            cell = row * chain.room + k
            if k == proposal.first or k == proposal.second:
                counts[cell] = tallies[row * TALLY_FIELDS + ENTRIES + (k == proposal.second)]
            elif row - 1 == proposal.first or row - 1 == proposal.second:
                counts[cell] = tallies[k * TALLY_FIELDS + EXITS + (row - 1 == proposal.second)]
            else:
                counts[cell] = args.counts[chain.cells + cell]


@inlined
def _accept_merge(args: Arguments, chain: Record, proposal: Record) -> None:
    """The lower label stays, and the last takes the place of the higher."""
    margins = args.margins + chain.states
    merged = partition.merged_statistics(args, chain)
    whole = min(proposal.first, proposal.second)
    gone = max(proposal.first, proposal.second)
    last = chain.k_plus - 1
    margins[whole].log_weight = log_add(margins[whole].log_weight, margins[gone].log_weight)
    margins[whole].log_marginal = margins[chain.k_plus].log_marginal
    margins[gone].log_weight = margins[last].log_weight
    margins[gone].log_marginal = margins[last].log_marginal
    copy_state(args, chain, merged, chain.k_plus + 0, whole + 0)
    copy_state(args, chain, statistics_of(args, chain, last), last, gone + 0)
    if gone < last:
        partition.fold(args, chain, last, gone + 0)
    partition.adopt(args, chain, -1, last)
    proposal.task = RELABEL
    proposal.last = last
    proposal.current = proposal.proposed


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
    level = level * _all_smallness(args, chain)
    picked = 0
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
    one = args.margins[chain.states + first].log_weight
    other = args.margins[chain.states + second].log_weight
    a = column_totals(args, chain, counts, size, first)[1] * 1.0
    b = column_totals(args, chain, counts, size, second)[1] * 1.0
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return (a - 1) * one + (b - 1) * other - (a + b - 1) * log_add(one, other) - log_beta
