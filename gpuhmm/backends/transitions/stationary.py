"""A first state that follows the rows' stationary distribution.

The rows then don't integrate out. An update that integrates them out, under the usual Dirichlet start row, becomes a
proposal. Fresh rows go with it, and both are accepted by the first states' weight: their stationary probability over
their probability under that start row.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.purposes import ROWS
from gpuhmm.backends.transitions.dirichlet import (
    CURRENT,
    PROPOSED,
    WORK,
    block,
    cell_number,
    copy_rows,
    draw_proposal,
    normalise,
    prior_weight,
)
from gpuhmm.device.intrinsics import Pointer, jitted
from gpuhmm.device.special import log_add, log_sum
from gpuhmm.device.variates import normal, uniform

THRESHOLD = 1 << 30
LENGTH = (1 << 30) + 1  # random numbers, after those of the cells
SHORTEST = 1 / 32  # of a nudge, beside the spread of the row's Dirichlet


@jitted
def find_stationary(args: Arguments, chain: Chain, size: int) -> None:
    """The proposal's start row, by Grassmann, Taksar and Heyman's elimination.

    It never subtracts, so it works in logs.
    """
    start = block(args, chain, PROPOSED)
    room = chain.room
    copy_rows(args, chain, PROPOSED, WORK, size)
    transitions = block(args, chain, WORK) + room
    for last in range(size - 1, 0, -1):
        leaving = log_sum(transitions + last * room, last)
        for j in range(last):
            transitions[j * room + last] -= leaving
            for k in range(last):
                transitions[j * room + k] = log_add(
                    transitions[j * room + k], transitions[j * room + last] + transitions[last * room + k]
                )
    start[0] = 0.0
    for k in range(1, size):
        start[k] = -math.inf
        for j in range(k):
            start[k] = log_add(start[k], start[j] + transitions[j * room + k])
    normalise(start, size)


@jitted
def log_weight(
    args: Arguments, chain: Chain, start: Pointer, firsts: Pointer, occupied: int, size: int, gone: int
) -> float:
    """Of these counts of first states, among which the label after the last stands for `gone`."""
    total = math.lgamma(size * args.initial + chain.sequences) - math.lgamma(size * args.initial)
    for k in range(occupied):
        count = firsts[occupied if k == gone else k]
        if count:
            total += count * start[k] - math.lgamma(args.initial + count) + math.lgamma(args.initial)
    return total


@jitted
def _decide(args: Arguments, chain: Chain, log_ratio: float, size: int, index: int) -> bool:
    current = log_weight(
        args, chain, block(args, chain, CURRENT), args.counts + chain.cells, chain.k_plus + 0, chain.kept + 0, -1
    )
    if not math.log(uniform(stream_of(args, chain, ROWS), THRESHOLD, index)) < log_ratio - current:
        return False
    copy_rows(args, chain, PROPOSED, CURRENT, size)
    chain.kept = size
    return True


@jitted
def try_rows(args: Arguments, chain: Chain, counts: Pointer, occupied: int, size: int, gone: int, index: int) -> bool:
    """Whether these counts and this K are accepted with fresh rows, which are then kept."""
    draw_proposal(args, chain, counts, occupied, size, gone, index)
    find_stationary(args, chain, size)
    return _decide(
        args, chain, log_weight(args, chain, block(args, chain, PROPOSED), counts, occupied, size, gone), size, index
    )


@jitted
def nudge_row(args: Arguments, chain: Chain, row: int, index: int) -> None:
    """A random walk on a row's logits.

    Many first states can say more than the transitions do, and then fresh rows seldom pass.
    """
    size = chain.k + 0
    counts = args.counts + chain.cells
    stream = stream_of(args, chain, ROWS)
    old = block(args, chain, CURRENT) + row * chain.room
    new = block(args, chain, PROPOSED) + row * chain.room
    length = SHORTEST ** uniform(stream, LENGTH, index)
    log_ratio = 0.0
    copy_rows(args, chain, CURRENT, PROPOSED, size)
    for k in range(size):
        new[k] += length * normal(stream, cell_number(row, k), index) / math.sqrt(1 + _shape(args, chain, row, k))
    normalise(new, size)
    for k in range(size):
        log_ratio += _shape(args, chain, row, k) * (new[k] - old[k]) if old[k] > -math.inf else 0.0
    find_stationary(args, chain, size)
    log_ratio += log_weight(args, chain, block(args, chain, PROPOSED), counts, chain.k_plus + 0, size, -1)
    _decide(args, chain, log_ratio, size, index)


@jitted
def _shape(args: Arguments, chain: Chain, row: int, k: int) -> float:
    count = args.counts[chain.cells + row * chain.room + k] if row <= chain.k_plus and k < chain.k_plus else 0
    return prior_weight(args, chain, row, k, chain.k + 0) + count


@jitted
def keep_compacted(args: Arguments, chain: Chain) -> None:
    """Keep the rows in the order that compaction is about to give: the occupied states, and then the others."""
    rows = block(args, chain, CURRENT)
    places = block(args, chain, WORK)
    empty = chain.k_plus + 0
    for k in range(chain.k):
        label = args.margins[chain.states + k].label
        places[k] = label if label >= 0 else empty
        empty += label < 0
    for row in range(chain.k + 1):
        target = int(places[row - 1]) + 1 if row else 0
        for k in range(chain.k):
            rows[target * chain.room + int(places[k])] = args.log_rows[chain.cells + row * chain.room + k]
