"""A segment's sums for the slopes on the transitions, as `transitions/slopes.py` gives them.

The first turn sorts the steps by state into blocks of a vector's width, and draws their waits. The segment's part of
`waits` keeps those for the second: where each state's blocks end, and then the blocks.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import MOST_DRIVEN
from gpuhmm.backends.purposes import WAITS
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.backends.transitions.slopes import logits_of, sum_count, sums_of
from gpuhmm.device.intrinsics import WIDTH, Pointer, Vector, fma, inlined, precise, where, whole_range, words
from gpuhmm.device.intrinsics.elementary import maximum
from gpuhmm.device.intrinsics.pointers import as_double_vectors, as_doubles, as_integers
from gpuhmm.device.intrinsics.transposes import load_shorts, ramp
from gpuhmm.device.intrinsics.vectors import doubles, sum_of
from gpuhmm.device.triangular import triangle
from gpuhmm.device.variates import unit

RUN = 4 * WIDTH  # steps: block b of a run's random numbers serves steps b, b + 16, b + 32 and b + 48
WAIT, SHIFT, FIELDS = range(3)  # a block's vectors, before its covariates; a wait is WAIT·exp(−SHIFT)


def scratch_floats(family: Specialisation, steps: int) -> int:
    vectors = MOST_DRIVEN * (sum_count(family.slope_count) + 1) + 2
    return 2 * (steps + RUN + WIDTH * vectors) if family.slope_count else 0


@inlined
def wait_count(slope_count: int, states: int, steps: int, segments: int) -> int:
    return (FIELDS + slope_count) * (steps + segments * states * WIDTH) + segments * MOST_DRIVEN


def expand_slopes(args: Arguments, item: int, scratch: Pointer) -> None:
    segment = args.segments[item]
    chain = args.chains[args.segments[item].chain]
    if chain.idle:
        return
    states = args.logit_count // (args.slope_count + 1)
    index = item - chain.first_segment
    ends = args.waits + wait_count(args.slope_count, states, chain.path + segment.start, item)
    blocks = as_double_vectors(ends + MOST_DRIVEN)
    first = 0
    if chain.turn % 2 == 0:
        _sort(args, chain, segment, index, states, ends, blocks, scratch)
    for j in range(states):
        own = blocks + first * (FIELDS + args.slope_count)
        _sum_row(args, chain, index, j, states, own, int(ends[j]) - first, as_double_vectors(scratch))
        first = int(ends[j])


@inlined
def _sort(
    args: Arguments,
    chain: Record,
    segment: Record,
    index: int,
    states: int,
    ends: Pointer,
    blocks: Pointer,
    scratch: Pointer,
) -> None:
    """A step's wait starts as a uniform draw, and the spare places' as 1. It also sums the covariates of each cell's
    transitions.
    """
    steps = segment.stop - segment.start
    width = FIELDS + args.slope_count
    path = args.paths + (chain.path + segment.start)
    places = as_integers(scratch)
    levels = as_doubles(scratch + MOST_DRIVEN)
    count = 0
    for first in range(0, steps, RUN):
        random = words(stream_of(args, chain, WAITS), ramp() + first // 4, index, 0)
        for word in range(4):
            as_double_vectors(levels + first)[word] = unit(doubles(random[word]))
    for j in range(states):
        found = 0 * ramp()
        for first in range(0, steps, WIDTH):
            found += where((load_shorts(path + first) == j) & (ramp() < steps - first), 0 * found + 1, 0)
        places[j] = count * WIDTH
        count = count + (int(sum_of(doubles(found))) + WIDTH - 1) // WIDTH
        ends[j] = count
        for cell in range(j * states, (j + 1) * states):
            for driver in range(args.slope_count):
                sums_of(args, chain, index, cell)[triangle(args.slope_count + 1) + driver] = 0
    values = args.values + ((chain.values + segment.start + 1) * args.feature_count - args.slope_count)
    for step in range(steps - (segment.stop == chain.span)):
        j = path[step]
        k = path[step + 1]
        x = values + step * args.feature_count
        if j >= 0 and k >= 0:
            target = _place(blocks, places[j], width)
            places[j] = places[j] + 1
            target[WAIT * WIDTH] = levels[step]
            for driver in range(args.slope_count):
                target[(FIELDS + driver) * WIDTH] = x[driver]
            for driver in range(args.slope_count if j != k else 0):
                sums_of(args, chain, index, j * states + k)[triangle(args.slope_count + 1) + driver] += x[driver]
    for j in range(states):
        for spare in range(places[j], int(ends[j]) * WIDTH):
            for field in range(width):
                _place(blocks, spare, width)[field * WIDTH] = field == WAIT


@inlined
def _place(blocks: Pointer, place: int, width: int) -> Pointer:
    return as_doubles(blocks) + (place + (place & -WIDTH) * (width - 1))


@inlined
def _sum_row(
    args: Arguments, chain: Record, index: int, j: int, states: int, blocks: Pointer, count: int, terms: Pointer
) -> None:
    slope_count = args.slope_count
    size = triangle(args.slope_count + 1)
    drawing = chain.turn % 2 == 0
    logits = logits_of(args, chain, j, 0)
    sums = terms + states
    row = as_doubles(terms + states * (size + 1))
    for entry in range(states * size):
        sums[entry] = doubles(0)
    for k in range(states if drawing else 0):
        row[k] = math.exp(logits[k * (slope_count + 1)])
    for place in range(count):
        block = blocks + place * (FIELDS + slope_count)
        for k in range(states):
            term = doubles(0)
            for driver in range(slope_count):
                term = fma(block[FIELDS + driver], logits[k * (slope_count + 1) + 1 + driver], term)
            terms[k] = term
        if drawing:
            _draw_waits(block, row, terms, states)
        for k in range(states):
            if drawing or k != j:
                term = block[WAIT] * (terms[k] if drawing else whole_range.exp(terms[k] - block[SHIFT]))
                sums[(k + 1) * size - 1] += term
                if k != j:
                    _add_moments(sums + k * size, block + FIELDS, term, slope_count)
    for k in range(states):
        for entry in range(size if drawing or k != j else 0):
            sums_of(args, chain, index, j * states + k)[entry] = sum_of(sums[k * size + entry])


@inlined
def _draw_waits(block: Pointer, row: Pointer, terms: Pointer, states: int) -> None:
    """Each term becomes exp(term − shift)."""
    shift = doubles(0)
    rate = doubles(0)
    for k in range(states):
        shift = maximum(terms[k], shift)
    for k in range(states):
        terms[k] = precise.exp(terms[k] - shift)
        rate = fma(terms[k], row[k], rate)
    block[WAIT] = where(block[WAIT] < 1, (0 - precise.log(block[WAIT])) / rate, 0)
    block[SHIFT] = shift


@inlined
def _add_moments(sums: Pointer, x: Pointer, term: Vector, slope_count: int) -> None:
    for i in range(slope_count):
        weighted = term * x[i]
        for j in range(i + 1):
            sums[triangle(i) + j] = fma(weighted, x[j], sums[triangle(i) + j])
        sums[triangle(slope_count) + i] += weighted
