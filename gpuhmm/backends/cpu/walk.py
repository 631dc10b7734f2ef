"""The proposal of a split: deal two states' time points between them in order, each given those before it.

A point goes to a side with the weight (move in) × (move out) × (predictive density), counting only what has been
dealt so far. Any weights would be valid, as the acceptance uses their probability, so they are cheap rather than exact.
"""

import math

from gpuhmm.backends.cpu import family
from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.partition import predictor, side_statistics, summarise, trial_counts
from gpuhmm.backends.cpu.pointers import Record, State
from gpuhmm.backends.cpu.random import WALK, stream_of, unit, words

LEAST_WEIGHT = 1e-30  # keeps the proposal's odds finite
MOST_LOG_ODDS = 200.0
FLUSH = 1e-50  # the running product goes into its log below this


@jitted
def walk(
    state: State, chain: Record, first: int, second: int, weight: float, mass: float, attempt: int, least: float
) -> float:
    """Returns the log probability of the deal, or anything below `least` as soon as it is.

    If `second` is new, the deal is drawn and written to the path; otherwise the path's own deal is scored. Either way
    it leaves the trial counts and the two sides' statistics. `weight` and `mass` are a side's cell's and row's priors.
    """
    _clear(state, chain, first, second)
    path, counts, room = state.paths + chain.path, trial_counts(state, chain), chain.room
    prior, stream = state.priors + chain.series * state.columns * state.prior_count, stream_of(state, chain, WALK)
    drawing, kappa, weight = second == chain.k_plus, chain.stickiness, weight + LEAST_WEIGHT
    start_weight = weight if state.infinite or state.mixture else state.initial + LEAST_WEIGHT
    first_row, second_row = counts + (first + 1) * room, counts + (second + 1) * room
    first_size = second_size = first_out = second_out = 0
    first_due = second_due = 1
    log_q, product, block, random = 0.0, 1.0, -1, words(stream, 0, attempt, 0)
    for position in range(chain.span):
        if path[position] != first and path[position] != second:
            continue
        previous = -1 if state.mixture or position == 0 else path[position - 1]
        following = -1 if state.mixture else path[position + 1]
        leaving = following >= 0 and following != first and following != second
        entered, base = counts + (previous + 1) * room, weight if previous >= 0 else start_weight
        to_first = base + entered[first] + (kappa if previous == first else 0.0)
        to_second = base + entered[second] + (kappa if previous == second else 0.0)
        if leaving:
            onward = _weight_of(state, chain, following, weight)
            to_first *= (onward + first_row[following]) * (mass + second_out)
            to_second *= (onward + second_row[following]) * (mass + first_out)
        elif following >= 0:
            to_first *= (2 * weight + kappa + first_row[first] + first_row[second]) * (mass + second_out)
            to_second *= (2 * weight + kappa + second_row[first] + second_row[second]) * (mass + first_out)
        observation = state.values + (chain.values + position) * state.feature_count
        log_odds = family.log_predictive(state, predictor(state, chain, 1), observation)
        log_odds -= family.log_predictive(state, predictor(state, chain, 0), observation)
        to_second *= math.exp(min(max(log_odds, -MOST_LOG_ODDS), MOST_LOG_ODDS))

        if first_size + second_size:  # the first point only names its side
            if drawing:
                if position // 4 != block:
                    block, random = position // 4, words(stream, position // 4, attempt, 0)
                if unit(random[position % 4]) * (to_first + to_second) < to_second:
                    path[position] = second
            product *= (to_first if path[position] == first else to_second) / (to_first + to_second)
            if product < FLUSH:
                log_q, product = log_q + math.log(product), 1.0
                if log_q < least:
                    break

        label = path[position]
        side = 0 if label == first else 1
        entered[label] += 1
        if leaving:
            counts[(label + 1) * room + following] += 1
        first_out += (previous == first) + (leaving and not side)
        second_out += (previous == second) + (leaving and side == 1)
        first_size, second_size = first_size + 1 - side, second_size + side
        statistics = side_statistics(state, chain, side)
        family.accumulate(state, statistics, observation, state.parameters, prior, stream, position)
        if first_size >= first_due or second_size >= second_due:  # a side's density changes little until it has grown
            summarise(state, chain, statistics, side)
            first_due = first_due if side else next_due(first_size)
            second_due = next_due(second_size) if side else second_due
    return log_q + math.log(product)


@inlined
def next_due(size: int) -> int:
    return size + 1 + size // 2


@inlined
def _weight_of(state: State, chain: Record, k: int, otherwise: float) -> float:
    return (
        chain.alpha * math.exp(state.margins[chain.states + k].log_weight) + LEAST_WEIGHT
        if state.infinite
        else otherwise
    )


@inlined
def _clear(state: State, chain: Record, first: int, second: int) -> None:
    counts, size = trial_counts(state, chain), max(chain.k_plus, second + 1)
    for row in range(1 if state.mixture else size + 1):
        for k in range(size):
            cell, involved = row * chain.room + k, row - 1 == first or row - 1 == second or k == first or k == second
            counts[cell] = 0 if involved else state.counts[chain.cells + cell]
    for side in range(2):
        statistics = side_statistics(state, chain, side)
        for index in range(state.statistic_count):
            statistics[index] = 0
        summarise(state, chain, statistics, side)
