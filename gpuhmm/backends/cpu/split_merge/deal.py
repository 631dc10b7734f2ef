"""The proposal of a split: deal a state's time points, its members, between two sides.

The anchor goes to the second side, and the members after it follow in rounds, each as long as all before it. Within a
round the sides' densities and transitions are frozen at what the earlier rounds gave them. They then make a two-state
HMM, whose path is drawn by a backward and a forward pass. A merge scores its two states by the same steps.

The loops don't branch on the labels, which change too often to be predicted.
"""

import math
from typing import NamedTuple

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions.slots import completed_values
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.cpu.split_merge import sides
from gpuhmm.backends.cpu.split_merge.sides import ENTRIES, EXITS
from gpuhmm.backends.layout import PADDING, SPARE_STATES, TALLY_FIELDS
from gpuhmm.backends.purposes import SIDES
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.device.intrinsics import WIDTH, Pointer, floats, inlined, words
from gpuhmm.device.intrinsics.elementary import exp2, maximum, minimum
from gpuhmm.device.intrinsics.pointers import as_double_vectors, as_doubles, as_integers, as_vectors, call
from gpuhmm.device.intrinsics.transposes import load_shorts, ramp
from gpuhmm.device.intrinsics.vectors import bits_of, doubles
from gpuhmm.device.variates import unit

MOST_LOG2_ODDS = 60  # of the densities; it keeps the proposal's odds finite
CERTAIN = 1e100  # the anchor's odds
RANGE = 1e100  # running products are rescaled beyond this, or its inverse
RUN = 4 * WIDTH  # members: block b of a run serves members b, b + 16, b + 32 and b + 48
STEP_FLOATS = 9  # of scratch


class Deal(NamedTuple):
    first: int
    second: int
    path: Pointer
    anchor: int  # its position, or −1 if another segment has it
    start: int
    stop: int
    before_dealt: bool  # whether the neighbouring segments have been
    after_dealt: bool
    # The rest have entries for each member.
    members: Pointer  # their positions, in the order of dealing
    ratios: Pointer  # of the second side's density to the first's
    odds: Pointer  # of the second side, given the round's later members: two, by the side of the member before
    levels: Pointer  # uniform draws


def scratch_floats(emission: Specialisation, capacity: int, steps: int) -> int:
    return STEP_FLOATS * (steps + RUN) + sides.work_floats(emission, capacity + SPARE_STATES)


@inlined
def distance_from_anchor(chain: Record, proposal: Record, index: int) -> int:
    """In segments, onwards and round from the last to the first."""
    return index - proposal.anchor_segment + (chain.segments if index < proposal.anchor_segment else 0)


@inlined
def _is_dealt(chain: Record, proposal: Record, index: int) -> bool:
    return proposal.stride > 0 and distance_from_anchor(chain, proposal, index) & (2 * proposal.stride - 1) == 0


@inlined
def deal_segment(args: Arguments, chain: Record, proposal: Record, index: int, scratch: Pointer) -> None:
    """A split's sides are drawn and written to the path, and a merge's are scored until they are too unlikely.

    Either way it leaves the segment's log q, tallies and statistics.
    """
    segment = args.segments[chain.first_segment + index]
    sums = sides.side_sums(args, chain, index)
    tallies = sides.side_tallies(args, chain, index)
    deal = _prepare(args, chain, proposal, index, scratch)
    work = scratch + STEP_FLOATS * (segment.stop - segment.start + RUN)
    for entry in range(2 * args.statistic_count):
        sums[entry] = 0
    for entry in range(sides.tally_count(chain)):
        tallies[entry] = 0
    begin = 0
    log_q = 0.0
    while begin < segment.members and proposal.log_q + log_q > proposal.least:
        if deal.members[begin] == deal.anchor:
            end = 1
            deal.odds[0] = CERTAIN
            deal.odds[1] = CERTAIN
        else:
            end = min(2 * begin + proposal.dealt, segment.members)
            _compare_densities(
                args, chain, deal, sides.freeze_densities(args, chain, proposal, index, work), begin, end
            )
            _pass_back(args, deal, sides.freeze_transitions(args, chain, proposal, index, work), begin, end)
        log_q += _pass_forward(deal, sides.is_split(chain, proposal), begin, end)
        _add_round(args, chain, deal, sums, tallies, begin, end)
        begin = end
    segment.log_q = log_q


@inlined
def _prepare(args: Arguments, chain: Record, proposal: Record, index: int, scratch: Pointer) -> Deal:
    segment = args.segments[chain.first_segment + index]
    path = args.paths + chain.path
    split = sides.is_split(chain, proposal)
    members = as_integers(scratch)
    count = 0
    anchor = -1
    room = segment.stop - segment.start + RUN
    for first in range(segment.start, segment.stop, WIDTH):
        labels = load_shorts(path + first)
        found = bits_of(((labels == proposal.first) | (labels == proposal.second)) & (ramp() < segment.stop - first))
        for offset in range(WIDTH if found else 0):
            members[count] = first + offset
            count += found >> offset & 1
    if index == proposal.anchor_segment:  # the members before the anchor go to the end
        place = proposal.anchor_rank if split else _place_of(path, members, proposal.second, proposal.anchor_rank)
        for earlier in range(place):
            members[count + earlier] = members[earlier]
        members, anchor = members + place, members[place]
    segment.members = count
    odds = as_doubles(scratch + 3 * room)
    levels = as_doubles(scratch + 7 * room)
    for first in range(0, count if split else 0, RUN):
        random = words(stream_of(args, chain, SIDES), ramp() + first // 4, index, proposal.attempt)
        for word in range(4):
            as_double_vectors(levels + first)[word] = unit(doubles(random[word]))
    neighbours = _is_dealt(chain, proposal, index - 1), _is_dealt(chain, proposal, index + 1)
    bounds = anchor, segment.start + 0, segment.stop + 0
    return Deal(
        proposal.first + 0, proposal.second + 0, path, *bounds, *neighbours, members, scratch + 2 * room, odds, levels
    )


@inlined
def _place_of(path: Pointer, members: Pointer, label: int, rank: int) -> int:
    place = -1
    found = 0
    while found <= rank:
        place += 1
        found += path[members[place]] == label
    return place


@inlined
def _compare_densities(args: Arguments, chain: Record, deal: Deal, coefficients: Pointer, begin: int, end: int) -> None:
    values = completed_values(args, chain)
    call(args.compare_sides, (args, coefficients, values, deal.members + begin, end - begin, deal.ratios + begin))
    for index in range(begin, end, WIDTH):
        ratios = as_vectors(deal.ratios + index)
        ratios[0] = exp2(minimum(maximum(ratios[0], floats(-MOST_LOG2_ODDS)), floats(MOST_LOG2_ODDS)))


@inlined
def _is_member(deal: Deal, label: int) -> bool:
    return (label == deal.first) | (label == deal.second)


@inlined
def _neighbours(args: Arguments, deal: Deal, position: int) -> tuple[int, int]:
    if args.mixture:
        return PADDING, PADDING
    return deal.path[position - 1] if position else PADDING, deal.path[position + 1]


@inlined
def _follows_dealt(deal: Deal, position: int) -> bool:
    """Whether a member just before this one has its side by the time that this one is dealt."""
    return position != deal.anchor and (position != deal.start or deal.before_dealt)


@inlined
def _precedes_dealt(deal: Deal, position: int) -> bool:
    return position + 1 == deal.anchor or (position + 1 == deal.stop and deal.after_dealt)


@inlined
def _pass_back(args: Arguments, deal: Deal, weights: sides.Weights, begin: int, end: int) -> None:
    first = second = 1.0  # the weights of the round's later members, given this one's side
    for index in range(end - 1, begin - 1, -1):
        position = deal.members[index]
        previous, following = _neighbours(args, deal, position)
        if index == end - 1 or position + 1 == deal.stop:  # the next step is not in the round
            known = _is_member(deal, following) and _precedes_dealt(deal, position)
            first = 1.0 * (following == deal.first or not known)
            second = 1.0 * (following == deal.second or not known)
        matrix = weights.after + 4 * (following + 1)
        before = weights.before + 2 * (previous + 1)
        first, second = (
            matrix[0] * first + matrix[1] * second,
            (matrix[2] * deal.ratios[index]) * first + (matrix[3] * deal.ratios[index]) * second,
        )
        odds = second / first
        pair = deal.odds + 2 * index
        pair[0] = odds * before[0]
        pair[1] = odds * before[1]
        if index == begin or position == deal.start:  # nor is the step before
            unknown = _is_member(deal, previous) and not _follows_dealt(deal, position)
            pair[0] = pair[1] = odds * weights.unknown_before if unknown else pair[int(previous == deal.second)]
        if not 1 / RANGE < first < RANGE:
            first, power = math.frexp(first)
            second = math.ldexp(second, -power)


@inlined
def _pass_forward(deal: Deal, drawing: bool, begin: int, end: int) -> float:
    """Returns the log probability of the round's sides."""
    log_q = 0.0
    product = 1.0
    side = 0
    for index in range(begin, end):
        position = deal.members[index]
        pair = deal.odds + 2 * index
        level = deal.levels[index]
        odds = pair[side]
        if drawing:  # both outcomes are worked out, so that a member waits only for a shift
            side = (int(level * (1 + pair[0]) < pair[0]) + 2 * int(level * (1 + pair[1]) < pair[1])) >> side & 1
            deal.path[position] = deal.first + side * (deal.second - deal.first)
        else:
            side = int(deal.path[position] == deal.second)
        product *= (side * odds + (1 - side)) / (1 + odds)
        if product < 1 / RANGE:
            log_q = log_q + math.log(product)
            product = 1.0
    return log_q + math.log(product)


@inlined
def _add_round(
    args: Arguments, chain: Record, deal: Deal, sums: Pointer, tallies: Pointer, begin: int, end: int
) -> None:
    """A transition between two members is counted with the one that is dealt later."""
    values = completed_values(args, chain)
    call(args.gather_sides, (args, sums, values, deal.path, deal.second, deal.members + begin, end - begin))
    for index in range(begin, end):
        position = deal.members[index]
        (previous, following) = _neighbours(args, deal, position)
        side = int(deal.path[position] == deal.second)
        if _follows_dealt(deal, position) or not _is_member(deal, previous):
            tallies[(previous + 1) * TALLY_FIELDS + ENTRIES + side] += 1
        tallies[max(following, 0) * TALLY_FIELDS + EXITS + side] += (following >= 0) & ~_is_member(deal, following)
        if _precedes_dealt(deal, position) and _is_member(deal, following):
            tallies[(deal.path[position] + 1) * TALLY_FIELDS + ENTRIES + (following == deal.second)] += 1
