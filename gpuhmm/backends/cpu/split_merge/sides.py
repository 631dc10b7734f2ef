"""The two sides of a deal, which is the proposal that allocates a state's points to the two states of a split.

The points are allocated in rounds, each under a two-state HMM that is estimated from the points allocated before.
Any weights would be valid, as the acceptance uses the deal's probability. But they may depend only on the merged path,
the anchor and the sides of earlier rounds, which a split and its reverse merge share.
"""

import math
from typing import NamedTuple

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions.slots import priors_of, statistics_of
from gpuhmm.backends.cpu.split_merge.partition import cell_weight, merged_statistics, row_mass
from gpuhmm.backends.layout import TALLY_FIELDS
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined, where
from gpuhmm.device.intrinsics.pointers import as_doubles, as_vectors, call
from gpuhmm.device.intrinsics.transposes import ramp
from gpuhmm.device.special import log_add

ENTRIES, EXITS = range(0, 4, 2)  # fields of the tallies, each for both sides; a switch of side is an entry
# Added to each transition's prior count. Under a sparse prior alone, a round would all but rule out the transitions
# that earlier rounds hadn't seen, and merges among many states would seldom pass.
ADDED_COUNT = 0.2


class Weights(NamedTuple):
    """A round's weights of transitions, in tables by the neighbouring step's label plus 1."""

    before: Pointer  # the second side's odds on entering: if a member before had the first side, and if the second
    after: Pointer  # a 2 × 2 matrix that takes the next step's weights, by side, to this one's
    unknown_before: float  # the odds after a member that has no side yet


def work_floats(emission: Specialisation, states: int) -> int:
    densities = 2 * (emission.statistic_count + emission.parameter_count) + (WIDTH + 2) * emission.coefficient_count
    return densities + 12 * (states + 2)


@inlined
def is_split(chain: Record, proposal: Record) -> bool:
    return proposal.second == chain.k_plus


@inlined
def side_sums(args: Arguments, chain: Record, index: int) -> Pointer:
    """A segment's statistics of the two sides. After the last segment's come the totals."""
    return args.sums + (chain.sums + index * 2 * args.statistic_count)


@inlined
def tally_count(chain: Record) -> int:
    return (chain.k_plus + 2) * TALLY_FIELDS


@inlined
def side_tallies(args: Arguments, chain: Record, index: int) -> Pointer:
    return args.tallies + (chain.tallies + index * tally_count(chain))


@inlined
def _borrowed_share(args: Arguments, chain: Record, proposal: Record, side: int) -> float:
    """Each side's density starts from a few points' worth of the whole state, the more the more columns it must learn.

    The second side borrows less, so that it can take after its anchor.
    """
    margins = args.margins + chain.states
    size = margins[proposal.first].occupancy + (0 if is_split(chain, proposal) else margins[proposal.second].occupancy)
    return min((0.5 * args.columns if side else 1.0 + args.columns) / size, 1.0)


@inlined
def freeze_densities(args: Arguments, chain: Record, proposal: Record, index: int, work: Pointer) -> Pointer:
    """The sides' coefficients as vectors, with the second side's in the second element."""
    count = args.coefficient_count
    size = args.statistic_count
    packed = as_vectors(work)
    estimates = work + count * WIDTH
    statistics = as_doubles(estimates + 2 * count)
    priors, shared = priors_of(args, chain)
    whole = statistics_of(args, chain, proposal.first) if is_split(chain, proposal) else merged_statistics(args, chain)
    for side in range(2):
        earlier = side_sums(args, chain, chain.segments) + side * size
        local = side_sums(args, chain, index) + side * size
        share = _borrowed_share(args, chain, proposal, side)
        for entry in range(size):
            statistics[entry] = earlier[entry] + local[entry] + share * whole[entry]
        call(args.estimate_side, (args, statistics, priors, shared, estimates + side * count))
    for entry in range(count):
        packed[entry] = where(ramp() == 1, estimates[count + entry], estimates[entry])
    return packed


@inlined
def freeze_transitions(args: Arguments, chain: Record, proposal: Record, index: int, work: Pointer) -> Weights:
    weight = _side_weight(args, chain, proposal)
    split = is_split(chain, proposal)
    mass = row_mass(args, chain, chain.k + split) + ADDED_COUNT * (chain.k_plus + split)
    tallies = side_tallies(args, chain, chain.segments), side_tallies(args, chain, index)
    stays = _tally(tallies, proposal.first + 1, ENTRIES)
    crosses = _tally(tallies, proposal.first + 1, ENTRIES + 1)
    returns = _tally(tallies, proposal.second + 1, ENTRIES)
    remains = _tally(tallies, proposal.second + 1, ENTRIES + 1)
    first_out = stays + crosses
    second_out = returns + remains
    for k in range(chain.k_plus):
        first_out += _tally(tallies, k, EXITS)
        second_out += _tally(tallies, k, EXITS + 1)
    first_unit = 1 / (mass + first_out)
    second_unit = 1 / (mass + second_out)

    before = as_doubles(work)
    after = as_doubles(work) + 2 * (chain.k_plus + 2)
    for row in range(1 if args.mixture else chain.k_plus + 1):
        prior = weight if row or args.infinite or args.mixture else args.initial + ADDED_COUNT
        odds = (prior + _tally(tallies, row, ENTRIES + 1)) / (prior + _tally(tallies, row, ENTRIES))
        before[2 * row] = before[2 * row + 1] = odds
    _set_matrix(after, 1.0, 0.0, 1.0, 0.0)
    for k in range(chain.k_plus):
        log_weight = args.margins[chain.states + k].log_weight
        prior = chain.alpha * math.exp(log_weight) + ADDED_COUNT if args.infinite else weight
        from_first = prior + _tally(tallies, k, EXITS)
        from_second = prior + _tally(tallies, k, EXITS + 1)
        _set_matrix(after + 4 * (k + 1), from_first * first_unit, 0.0, from_second * second_unit, 0.0)
    staying = (weight + chain.stickiness + stays) * first_unit
    crossing = (weight + crosses) * first_unit
    returning = (weight + returns) * second_unit
    remaining = (weight + chain.stickiness + remains) * second_unit
    for row in (proposal.first + 1, proposal.second + 1):
        before[2 * row] = crossing / staying
        before[2 * row + 1] = remaining / returning
        _set_matrix(after + 4 * row, staying, crossing, returning, remaining)
    return Weights(before, after, first_unit / second_unit)


@inlined
def _side_weight(args: Arguments, chain: Record, proposal: Record) -> float:
    """The prior of a side's cell."""
    split = is_split(chain, proposal)
    margins = args.margins + chain.states
    if not args.infinite:
        return cell_weight(args, chain, chain.k + split) + ADDED_COUNT
    log_whole = log_add(margins[proposal.first].log_weight, -math.inf if split else margins[proposal.second].log_weight)
    return 0.5 * chain.alpha * math.exp(log_whole) + ADDED_COUNT


@inlined
def _tally(tallies: tuple[Pointer, Pointer], k: int, field: int) -> int:
    """Over the segments dealt before, and this one."""
    return tallies[0][k * TALLY_FIELDS + field] + tallies[1][k * TALLY_FIELDS + field]


@inlined
def _set_matrix(matrix: Pointer, first: float, second: float, third: float, fourth: float) -> None:
    matrix[0] = first
    matrix[1] = second
    matrix[2] = third
    matrix[3] = fourth
