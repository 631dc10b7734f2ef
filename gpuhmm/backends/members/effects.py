"""Propose new effects for a chain's members, and judge them once the paths have been drawn under them.

A chain's part of `effects` has three tables and then a row to work in. A table has a row for the whole chain and then
one for each member, with an entry for each effect. The first table has the standard deviations and the effects, and the
second has the proposals for those. The third has the scales of the standard deviations' priors, and each member's
information about its effects.

`threads` work on a chain together. `add_up` sums a number over them, and `wait` orders their reads and writes.
"""

import math
from typing import Any

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.emissions import family
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.purposes import EFFECTS
from gpuhmm.backends.transitions.numbers import state_priors, state_shared
from gpuhmm.device.intrinsics import Pointer, Stream, inlined, jitted
from gpuhmm.device.intrinsics.pointers import row_of
from gpuhmm.device.variates import draw_log_gamma, normal, uniform

PRESENT, PROPOSED, SCALES, TABLES = range(4)
DEGREES = 3.0  # of freedom, of the half-t prior on a standard deviation
WIDENING_EVERY = 8  # sweeps
WIDENING_STEP = 0.7  # on the log of a standard deviation
FROM_THE_PRIOR = 0.25  # the share of a member's proposals that forget its effect, and so can reach another mode
BEST_STEP = 2.4  # posterior standard deviations, for a random walk in one dimension
# The second indices of the random numbers. The first is a member's row, or 0 for the whole chain.
LEVEL, WHICH, KIND, SIZE, STEP, SLIDE, OF_AN_EFFECT = range(7)


@inlined
def table_of(args: Arguments, chain: Chain, table: int) -> Pointer:
    return args.effects + (chain.effects + table * (chain.members + 1) * args.effect_count)


@inlined
def propose(args: Arguments, chain: Chain, rank: int, threads: int, add_up: Any, wait: Any) -> None:
    """Draw the standard deviations, slide along the ridge between the effects and the states, and make proposals."""
    count = args.effect_count + 0
    present = table_of(args, chain, PRESENT)
    proposed = table_of(args, chain, PROPOSED)
    moves = table_of(args, chain, TABLES)
    stream = stream_of(args, chain, EFFECTS)
    for effect in range(count):
        total = 0.0
        squares = 0.0
        for row in range(1 + rank, 1 + chain.members, threads):
            total += present[row * count + effect]
            squares += present[row * count + effect] ** 2
        total = add_up(total)
        squares = add_up(squares)
        if rank == 0:
            scale = table_of(args, chain, SCALES)[effect]
            index = OF_AN_EFFECT + 3 * effect
            present[effect] = _draw_sd(present[effect], scale, squares, chain.members + 0, stream, index)
            deviation = present[effect] * math.sqrt(1.0 * chain.members) * normal(stream, 0, index + 2)
            can_slide = effect < count - args.fixed_slopes * args.slope_count  # the transitions' effects can't
            moves[effect] = (total + deviation) / chain.members if can_slide else 0.0
            proposed[effect] = present[effect] * _widening(args, chain, effect)
    if rank == 0:
        _slide_states(args, chain, moves)
    wait()
    for row in range(1 + rank, 1 + chain.members, threads):
        for effect in range(count):
            present[row * count + effect] -= moves[effect]
            proposed[row * count + effect] = present[row * count + effect] * (proposed[effect] / present[effect])
        if chain.sweep % WIDENING_EVERY:
            _propose_step(args, chain, row)


@jitted
def _draw_sd(sd: float, scale: float, squares: float, members: int, stream: Stream, index: int) -> float:
    """Under a half-t prior, the variance is inverse gamma given a rate that is itself gamma (Huang and Wand 2013)."""
    rate = math.exp(draw_log_gamma((DEGREES + 1) / 2, stream, 0, index)) / (DEGREES / sd**2 + 1 / scale**2)
    precision = math.exp(draw_log_gamma((DEGREES + members) / 2, stream, 0, index + 1))
    return math.sqrt((DEGREES * rate + squares / 2) / precision)


@inlined
def _widening(args: Arguments, chain: Chain, effect: int) -> float:
    """The factor that this sweep proposes for a standard deviation and all its effects together.

    Where the members hardly differ, neither could move far without the other.
    """
    if chain.sweep % (WIDENING_EVERY * args.effect_count) != WIDENING_EVERY * effect:
        return 1.0
    return math.exp(WIDENING_STEP * normal(stream_of(args, chain, EFFECTS), 0, STEP))


@inlined
def _slide_states(args: Arguments, chain: Chain, moves: Pointer) -> None:
    """Add the moves to the states, which is to take them from the effects; or else set them to 0.

    That leaves the likelihood as it was. The moves were drawn by the effects' prior, so only the states' prior judges.
    """
    if not math.log(uniform(stream_of(args, chain, EFFECTS), 0, SLIDE)) < _slide_each(args, chain, moves, 1):
        _slide_each(args, chain, moves, -1)
        for effect in range(args.effect_count):
            moves[effect] = 0


@inlined
def _slide_each(args: Arguments, chain: Chain, moves: Pointer, sign: int) -> float:
    gain = 0.0
    for k in range(chain.k_plus):
        parameters = row_of(args.parameters, chain.states + k, args.parameter_count)
        priors = state_priors(args, chain, k)
        gain += family.slide(args, priors, state_shared(args, chain, k), parameters, moves, sign, k)
    return gain


@inlined
def _propose_step(args: Arguments, chain: Chain, row: int) -> None:
    """For one of a member's effects. The step leaves their prior in place, so only the likelihood judges it."""
    stream = stream_of(args, chain, EFFECTS)
    effect = int(args.effect_count * uniform(stream, row, WHICH))
    place = row * args.effect_count + effect
    sd = table_of(args, chain, PRESENT)[effect]
    step = BEST_STEP / math.sqrt(table_of(args, chain, SCALES)[place]) * 4.0 ** (2 * uniform(stream, row, SIZE) - 1)
    share = 1.0 if uniform(stream, row, KIND) < FROM_THE_PRIOR else min(step / sd, 1.0)
    proposed = table_of(args, chain, PROPOSED)
    proposed[place] = math.sqrt(1 - share**2) * proposed[place] + share * sd * normal(stream, row, STEP)


@inlined
def judge(args: Arguments, chain: Chain, rank: int, threads: int, add_up: Any, wait: Any) -> None:
    """Accept or refuse each member's proposal; or in a sweep that widens the effects, all together."""
    stream = stream_of(args, chain, EFFECTS)
    is_joint = chain.sweep % WIDENING_EVERY == 0
    total = 0.0
    if is_joint:
        for member in range(rank, chain.members, threads):
            total += _gain(args, chain, member)
        total = add_up(total) + _gain_of_sds(args, chain)
        wait()
    for row in range(rank, 1 + chain.members, threads):
        gain = total if is_joint or row == 0 else _gain(args, chain, row - 1)
        is_accepted = math.log(uniform(stream, 0 if is_joint else row, LEVEL)) < gain
        if row > 0:
            args.members[chain.first_member + row - 1].accepted = int(is_accepted)
        for place in range(row * args.effect_count, (row + int(is_accepted)) * args.effect_count):
            table_of(args, chain, PRESENT)[place] = table_of(args, chain, PROPOSED)[place]


@inlined
def _gain(args: Arguments, chain: Chain, member: int) -> float:
    """In its log-likelihood, with its path summed out."""
    gain = 0.0
    lane = args.members[chain.first_member + member].first_lane
    while lane >= 0:
        gain += args.lanes[lane].log_likelihood - args.lanes[lane].earlier_likelihood
        lane = args.lanes[lane].next_lane
    return gain


@inlined
def _gain_of_sds(args: Arguments, chain: Chain) -> float:
    """In the log of the prior on their logs."""
    gain = 0.0
    for effect in range(args.effect_count):
        scale = table_of(args, chain, SCALES)[effect]
        old = table_of(args, chain, PRESENT)[effect] / scale
        new = table_of(args, chain, PROPOSED)[effect] / scale
        gain += math.log(new / old) - (DEGREES + 1) / 2 * math.log((DEGREES + new**2) / (DEGREES + old**2))
    return gain
