"""Break the sticks of β and of a row until nothing that is left could pass a slice.

A row stops as soon as its own remainder is below the least slice: its later cells could never be used, so they are left
at 0. Counting the states and making them walk the rows with the same random numbers.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.cpu.transitions.rows import LEAST_LOG
from gpuhmm.backends.layout import MAX_STATES
from gpuhmm.backends.purposes import SPLIT, STICK
from gpuhmm.backends.transitions.dirichlet import cell_number
from gpuhmm.device.intrinsics import inlined, jitted
from gpuhmm.device.special import log_add
from gpuhmm.device.variates import draw_log_gamma, uniform


@jitted
def log_kept(args: Arguments, chain: Record, k: int) -> float:
    """The share of β's remainder that state k leaves: 1 − Beta(1, γ)."""
    return math.log(uniform(stream_of(args, chain, STICK), k, 0)) / chain.gamma


@inlined
def _split(args: Arguments, chain: Record, taken: float, left: float, number: int) -> tuple[float, float]:
    """The logs of a Beta(taken, left) draw and of its complement."""
    stream = stream_of(args, chain, SPLIT)
    first = draw_log_gamma(taken, stream, number, 0)
    second = draw_log_gamma(left, stream, number, 1)
    total = log_add(first, second)
    return first - total, second - total


@jitted
def walk_row(args: Arguments, chain: Record, row: int, log_tail: float, storing: bool) -> tuple[int, float]:
    """Returns how many states the row needs, and the log mass of those that it was born with.

    `log_tail` is β's remainder at its birth: after the occupied states, or after its own state if that is new.
    """
    k = max(chain.k_plus, row)
    log_head = 0.0
    if row <= chain.k_plus:
        log_rest = args.margins[chain.states + row].log_rest
    else:
        head = chain.stickiness - chain.alpha * math.expm1(log_tail)
        log_head, log_rest = _split(args, chain, head, chain.alpha * math.exp(log_tail), cell_number(row, k - 1))
    log_least = math.log(chain.least_slice * 1.0)
    while log_rest > log_least and k <= MAX_STATES:
        kept = log_kept(args, chain, k)
        mass = chain.alpha * math.exp(log_tail)
        log_taken, log_left = _split(args, chain, -mass * math.expm1(kept), mass * math.exp(kept), cell_number(row, k))
        if storing:
            log_cell = log_rest + log_taken
            args.rows[chain.cells + row * chain.room + k] = math.exp(log_cell) if log_cell > LEAST_LOG else 0.0
        k = k + 1
        log_rest = log_rest + log_left
        log_tail = log_tail + kept
    return k, log_head
