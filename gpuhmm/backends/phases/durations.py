"""Update each state's negative binomial visits. `docs/method.md` has the mathematics.

A visit is `shape` geometric stages in a row, each of which ends at a step with the same chance. Given the path, even
sweeps draw the shape and the chance from whole visits, and odd ones draw the chance from the stages that were seen to
end. Neither can raise a shape above the shortest visit, so now and then a trial sums the whole path out.
"""

import math
from typing import Any

import numpy as np

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import DURATION_FIELDS, MOST_SHAPE, MOST_TIMED, PADDING, SETTLING_DRAWS
from gpuhmm.backends.purposes import DURATIONS, SHAPES, UNSEEN
from gpuhmm.device.intrinsics import Pointer, Stream, inlined, jitted
from gpuhmm.device.intrinsics.pointers import stack_doubles
from gpuhmm.device.special import log_add
from gpuhmm.device.variates import draw_log_gamma, uniform

MORE_STAGES, LOG_ODDS = range(DURATION_FIELDS)  # a state's last parameters: its shape less 1, and of a stage's ending
PRIOR_COUNT = 0.5  # the chance is Beta(1/2, 1/2), and a shape's prior probability is in proportion to 1 / shape
NEIGHBOURS = 4  # shapes that an update chooses among
FIRST_TRIALS = 16  # for each state, in a chain's first sweeps
TRIAL_EVERY = 50  # sweeps, after those
# A state's sums over its visits. For each step up from its lowest neighbour, a product of (length − shape) and the log
# of what has been taken out of that product.
LOWEST, STAGE_ENDS, VISITS, FIRST_VISITS, STEPS, PRODUCTS = range(6)
LOGS = PRODUCTS + NEIGHBOURS - 1
SUMS = LOGS + NEIGHBOURS - 1
ALL_SUMS = MOST_TIMED * SUMS


@inlined
def durations_of(args: Arguments, chain: Chain, k: int) -> Pointer:
    return args.parameters + ((chain.states + k + 1) * args.parameter_count - DURATION_FIELDS)


@inlined
def shape_of(args: Arguments, chain: Chain, k: int) -> int:
    return 1 + int(durations_of(args, chain, k)[MORE_STAGES])


@inlined
def chance_of(args: Arguments, chain: Chain, k: int) -> float:
    return 1 / (1 + math.exp(-durations_of(args, chain, k)[LOG_ODDS]))


@inlined
def update(args: Arguments, chain: Chain, rank: int, threads: int, add_up: Any, wait: Any) -> None:
    """Each of a team's threads takes the visits that start in its part of the path."""
    sums = stack_doubles(ALL_SUMS)
    stream = stream_of(args, chain, DURATIONS)
    for k in range(chain.k):
        for field in range(SUMS):
            sums[k * SUMS + field] = 1 if PRODUCTS <= field < LOGS else 0
        sums[k * SUMS + LOWEST] = shape_of(args, chain, k) - int(NEIGHBOURS * uniform(stream, k, 0))
    part = (chain.span + threads - 1) // threads
    _add_visits(args, chain, rank * part, min((rank + 1) * part, chain.span + 0), sums + 0)
    wait()
    for k in range(chain.k):
        own = sums + k * SUMS
        for field in range(STAGE_ENDS, PRODUCTS):
            own[field] = add_up(own[field])
        for up in range(NEIGHBOURS - 1):
            product = own[PRODUCTS + up]
            own[LOGS + up] = add_up(own[LOGS + up] + math.log(product) if product > 0 else -math.inf)
        if rank == 0:
            parameters = durations_of(args, chain, k)
            if chain.sweep % 2 == 0:
                parameters[MORE_STAGES] = _draw_shape(own, stream, k) - 1
                own[STAGE_ENDS] = own[VISITS] * (1 + parameters[MORE_STAGES]) + own[FIRST_VISITS]
                own[STEPS] += own[FIRST_VISITS]
            log_ends = draw_log_gamma(PRIOR_COUNT + own[STAGE_ENDS], stream, k, NEIGHBOURS + 1)
            log_stays = draw_log_gamma(PRIOR_COUNT + own[STEPS] - own[STAGE_ENDS], stream, k, NEIGHBOURS + 2)
            parameters[LOG_ODDS] = log_ends - log_stays


@jitted
def _add_visits(args: Arguments, chain: Chain, position: int, stop: int, sums: Pointer) -> None:
    path = args.paths + chain.path
    while position < stop:
        k = path[position] + 0
        before = path[position - 1] + 0 if position else PADDING
        end = position + 1
        if k != PADDING and k != before:
            while path[end] == k:
                end += 1
            _add_visit(
                args, chain, sums + k * SUMS, k, position, end - position, before == PADDING, path[end] == PADDING
            )
        position = end


@inlined
def _add_visit(
    args: Arguments, chain: Chain, own: Pointer, k: int, position: int, seen: int, is_first: bool, is_last: bool
) -> None:
    """Of a visit that its sequence cuts off, what is missing is drawn first."""
    shape = shape_of(args, chain, k)
    is_cut = is_first or is_last
    left = _stages_left(args, chain, k, position, seen, is_first and is_last) if is_cut else 1
    if chain.sweep % 2 == 1:
        own[STAGE_ENDS] += shape - left + (0 if is_last else 1)
        own[STEPS] += seen - (1 if is_last else 0)
        return
    length = seen + (_unseen_steps(args, chain, k, position, left, is_first and is_last) if is_cut else 0.0)
    own[VISITS] += 1
    own[FIRST_VISITS] += is_first
    own[STEPS] += length
    for up in range(NEIGHBOURS - 1):
        own[PRODUCTS + up] *= max(length - (own[LOWEST] + up), 0.0)
        if own[PRODUCTS + up] > 1e200:
            own[LOGS + up] += math.log(own[PRODUCTS + up])
            own[PRODUCTS + up] = 1


@jitted
def _stages_left(args: Arguments, chain: Chain, k: int, position: int, seen: int, is_cut_twice: bool) -> int:
    """The shape, less the stages that ended between the steps that were seen."""
    shape = shape_of(args, chain, k)
    totals = stack_doubles(MOST_SHAPE)
    odds = math.exp(durations_of(args, chain, k)[LOG_ODDS])
    binomial = 1.0
    total = 0.0
    for ended in range(shape):
        total += binomial * (shape - ended if is_cut_twice else 1)  # the stages at which it may have begun
        totals[ended] = total
        binomial *= odds * max(seen - 1 - ended, 0) / (ended + 1)
    level = total * uniform(stream_of(args, chain, UNSEEN), position, 0)
    left = shape
    for ended in range(shape - 1):
        left -= totals[ended] <= level
    return left


@jitted
def _unseen_steps(args: Arguments, chain: Chain, k: int, position: int, left: int, is_cut_twice: bool) -> float:
    """A stage that is under way at a cut goes on beyond it for a geometric time, which may be no steps at all."""
    log_stays = -log_add(0.0, durations_of(args, chain, k)[LOG_ODDS])
    steps = left - 1.0
    for stage in range(left + is_cut_twice):
        steps += np.floor(math.log(uniform(stream_of(args, chain, UNSEEN), position, 1 + stage)) / log_stays)
    return steps


@jitted
def _draw_shape(own: Pointer, stream: Stream, k: int) -> float:
    """With the chance integrated out.

    A sequence's first visit is met in proportion to its length, which divides its probability by the mean.
    """
    ways = 0.0  # the log of the number of ways to divide the visits into stages, up to a constant
    best = -math.inf + 0.0
    chosen = 1.0
    for up in range(NEIGHBOURS):
        shape = own[LOWEST] + up
        if up > 0 and shape > 1:
            ways += own[LOGS + up - 1] - own[VISITS] * math.log(shape - 1)
        if 1 <= shape <= MOST_SHAPE and ways > -math.inf:
            ends = PRIOR_COUNT + own[VISITS] * shape + own[FIRST_VISITS]
            stays = PRIOR_COUNT + own[STEPS] - own[VISITS] * shape
            log = ways + math.lgamma(ends) + math.lgamma(stays) - (1 + own[FIRST_VISITS]) * math.log(shape)
            log -= math.log(-math.log(uniform(stream, k, 1 + up)))  # with Gumbel noise, the largest is a draw
            chosen = shape if log > best else chosen
            best = max(best, log)
    return chosen


@inlined
def is_due(chain: Chain) -> bool:
    """Whether this sweep has a trial."""
    sweep = chain.sweep - SETTLING_DRAWS
    return sweep < FIRST_TRIALS * chain.k or sweep % TRIAL_EVERY == 0


@inlined
def tried_state(chain: Chain) -> int:
    sweep = chain.sweep - SETTLING_DRAWS
    return (sweep if sweep < FIRST_TRIALS * chain.k else sweep // TRIAL_EVERY) % chain.k


@jitted
def proposed_shape(args: Arguments, chain: Chain) -> int:
    """One more or less, or twice or half as many stages, with the mean kept. If that can't be, the present shape."""
    k = tried_state(chain)
    shape = shape_of(args, chain, k)
    choice = int(4 * uniform(stream_of(args, chain, SHAPES), 0, 0))
    proposed = shape - 1 + 2 * choice if choice < 2 else 2 * shape if choice == 2 else shape // 2 * (1 - shape % 2)
    return proposed if 1 <= proposed <= MOST_SHAPE and chance_of(args, chain, k) * proposed < shape else shape


@jitted
def judge(args: Arguments, chain: Chain) -> None:
    """Accept or refuse the proposed shape. The ratio of the shapes' priors cancels the Jacobian."""
    if not is_due(chain):
        return
    k = tried_state(chain)
    shape = proposed_shape(args, chain)
    chance = chance_of(args, chain, k)
    proposed = chance * shape / shape_of(args, chain, k)
    gain = (PRIOR_COUNT - 1) * math.log(proposed * (1 - proposed) / (chance * (1 - chance)))
    for lane in range(chain.first_lane, chain.first_lane + chain.lanes):
        gain += args.lanes[lane].earlier_likelihood
    if shape != shape_of(args, chain, k) and math.log(uniform(stream_of(args, chain, SHAPES), 1, 0)) < gain:
        durations_of(args, chain, k)[MORE_STAGES] = shape - 1
        durations_of(args, chain, k)[LOG_ODDS] = math.log(proposed / (1 - proposed))
