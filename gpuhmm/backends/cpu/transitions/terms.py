"""Sums of ±log (offset + slope·x)_count, which is how α, κ, γ and K enter the probability of a path.

An update lists its terms once, and then evaluates them a vector at a time.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.device.intrinsics import WIDTH, Pointer, fma, inlined, jitted, precise
from gpuhmm.device.intrinsics.pointers import as_double_vectors, as_doubles
from gpuhmm.device.intrinsics.vectors import doubles, sum_of

OFFSET, SLOPE, COUNT, SIGN, FIELDS = range(5)


@inlined
def add_term(terms: Pointer, size: int, offset: float, slope: float, count: int, sign: int) -> int:
    """Returns the new size."""
    if count == 0:
        return size
    block = as_double_vectors(terms) + size // WIDTH * FIELDS
    if size % WIDTH == 0:
        block[OFFSET] = doubles(1)
        block[SLOPE] = doubles(0)
        block[COUNT] = doubles(0)
        block[SIGN] = doubles(0)
    term = as_doubles(block) + size % WIDTH
    term[OFFSET * WIDTH] = offset
    term[SLOPE * WIDTH] = slope
    term[COUNT * WIDTH] = count
    term[SIGN * WIDTH] = sign
    return size + 1


@jitted
def evaluate(terms: Pointer, size: int, x: float) -> float:
    totals = doubles(0)
    for first in range(0, size, WIDTH):
        block = as_double_vectors(terms) + first // WIDTH * FIELDS
        totals += block[SIGN] * precise.log_rising(fma(block[SLOPE], x, block[OFFSET]), block[COUNT])
    return sum_of(totals)


@inlined
def weighted_rows(args: Arguments, chain: Record) -> range:
    """The rows that α is the concentration of: the transition rows, or a mixture's one row of weights."""
    return range(0 if args.mixture else 1, 1 if args.mixture else chain.k_plus + 1)


@jitted
def add_cells(args: Arguments, chain: Record, terms: Pointer, size: int, slope: float) -> int:
    """The numerators, where a cell's concentration is slope·x."""
    for row in weighted_rows(args, chain):
        for k in range(chain.k_plus):
            count = args.counts[chain.cells + row * chain.room + k]
            size = add_term(terms, size, chain.stickiness if row == k + 1 else 0.0, slope, count, 1)
    return size


@jitted
def add_totals(args: Arguments, chain: Record, terms: Pointer, size: int, offset: float, slope: float) -> int:
    """The denominators, where a row's prior mass is offset + slope·x."""
    for row in weighted_rows(args, chain):
        size = add_term(terms, size, offset, slope, args.margins[chain.states + row].departures, -1)
    return size


@jitted
def log_likelihood(args: Arguments, chain: Record, given: tuple[Pointer, int, int], x: float) -> float:
    """For `random_walk`: of some terms, times a power of x."""
    terms, size, power = given
    return evaluate(terms, size, x) + (power * math.log(x) if power else 0.0)
