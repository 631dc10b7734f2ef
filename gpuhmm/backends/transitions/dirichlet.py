"""The Dirichlet prior of the rows, and the rows of the models that can't integrate them out.

Those models keep their rows in logs, in a chain's three blocks of `kept`. Each block is laid out as `log_rows` is.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import KEPT_BLOCKS, MAX_STATES
from gpuhmm.backends.purposes import ROWS
from gpuhmm.backends.transitions.numbers import number_of
from gpuhmm.device.intrinsics import Pointer, inlined, jitted
from gpuhmm.device.special import log_sum
from gpuhmm.device.triangular import copy
from gpuhmm.device.variates import draw_log_gamma

CURRENT, PROPOSED, WORK = range(KEPT_BLOCKS)


@inlined
def block(args: Arguments, chain: Chain, which: int) -> Pointer:
    return args.kept + (KEPT_BLOCKS * chain.cells + which * chain.room * (chain.room + 1))


@inlined
def cell_number(row: int, k: int) -> int:
    return row * 2 * MAX_STATES + k


@inlined
def prior_count(args: Arguments, chain: Chain, row: int, k: int, size: int) -> float:
    """Of a cell of the start row (0) or a transition row, among `size` states."""
    base = chain.alpha / size if args.dynamic else chain.alpha
    if args.infinite:
        base = chain.alpha * math.exp(args.margins[chain.states + k].log_weight)
    elif row == 0 and not args.mixture:
        base = args.initial
    return base + chain.stickiness if row == k + 1 else base


@jitted
def prior_weight(args: Arguments, chain: Chain, row: int, k: int, size: int) -> float:
    """The prior count, or 0 for a forbidden transition. Under durations, a row is of where a visit's end leads."""
    if args.numbered and not args.allowed[_numbered_cell(args, chain, row, k, size)]:
        return 0.0
    return 0.0 if args.durations and row == k + 1 else prior_count(args, chain, row, k, size)


@inlined
def _numbered_cell(args: Arguments, chain: Chain, row: int, k: int, size: int) -> int:
    return (number_of(args, chain, row - 1) + 1 if row else 0) * size + number_of(args, chain, k)


@inlined
def is_given(args: Arguments, row: int) -> bool:
    return (args.given_transitions if row else args.given_start) > 0


@inlined
def given_log(args: Arguments, chain: Chain, row: int, k: int) -> float:
    return args.given_rows[_numbered_cell(args, chain, row, k, chain.k + 0)]


@jitted
def copy_rows(args: Arguments, chain: Chain, source: int, target: int, size: int) -> None:
    for row in range(size + 1):
        copy(block(args, chain, source) + row * chain.room, block(args, chain, target) + row * chain.room, size)


@jitted
def normalise(logs: Pointer, size: int) -> None:
    """The largest goes first, or a vast log would swallow the total."""
    best = -math.inf
    for k in range(size):
        best = max(best, logs[k])
    for k in range(size):
        logs[k] -= best
    total = log_sum(logs, size)
    for k in range(size):
        logs[k] -= total


@jitted
def draw_proposal(
    args: Arguments, chain: Chain, counts: Pointer, occupied: int, size: int, gone: int, index: int
) -> None:
    """From the Dirichlet conditionals. Among the counts, the label after the last stands for `gone`.

    Where covariates drive the transitions, each cell's gamma has the log rate that the slopes' update left in the work
    block.
    """
    logs = block(args, chain, PROPOSED)
    stream = stream_of(args, chain, ROWS)
    for row in range(size + 1):
        source = occupied + 1 if row > 0 and row - 1 == gone else row
        for k in range(size):
            cell = row * chain.room + k
            weight = prior_weight(args, chain, row, k, size)
            count = (
                counts[source * chain.room + (occupied if k == gone else k)] if row <= occupied and k < occupied else 0
            )
            logs[cell] = draw_log_gamma(weight + count, stream, cell_number(row, k), index) if weight else -math.inf
            if args.slope_count > 0 and row > 0 and weight > 0:
                logs[cell] -= block(args, chain, WORK)[cell]
            if weight > 0 and is_given(args, row):
                logs[cell] = given_log(args, chain, row, k)
        normalise(logs + row * chain.room, size)
