"""A segment's sums for the slopes on the moves, as `switching/slopes.py` gives them. The first turn draws the waits."""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.purposes import WAITS
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.backends.switching.slopes import logits_of, sum_count, sums_of
from gpuhmm.device.intrinsics import precise, whole_range
from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.elementary import maximum
from gpuhmm.device.intrinsics.philox import words
from gpuhmm.device.intrinsics.pointers import Pointer, as_double_vectors, as_doubles, as_integers, as_vectors
from gpuhmm.device.intrinsics.transposes import ramp
from gpuhmm.device.intrinsics.vectors import WIDTH, Vector, doubles, fma, sum_of, where
from gpuhmm.device.triangular import triangle
from gpuhmm.device.variates import unit

RUN = 4 * WIDTH  # steps: block b of a run serves steps b, b + 16, b + 32 and b + 48


def scratch_floats(family: Specialisation, steps: int) -> int:
    states = family.logit_count // (family.drivers + 1)
    vectors = (states + 1) * (sum_count(family.drivers) + 2)
    return (steps + RUN) * (family.drivers + 6) + 2 * WIDTH * vectors if family.drivers else 0


def expand_slopes(args: Arguments, item: int, scratch: Pointer) -> None:
    """The moves out of each state are first gathered into columns: the next state, and then each covariate."""
    segment, chain = args.segments[item], args.chains[args.segments[item].chain]
    if chain.idle:
        return
    index, steps, drawing = item - chain.first_segment, segment.stop - segment.start, chain.turn % 2 == 0
    room, path, waits = (
        steps + RUN,
        args.paths + (chain.path + segment.start),
        args.waits + (chain.path + segment.start),
    )
    levels, gathered, members, columns = (
        as_doubles(scratch),
        as_doubles(scratch + 2 * room),
        as_integers(scratch + 4 * room),
        scratch + 5 * room,
    )
    for first in range(0, steps if drawing else 0, RUN):
        random = words(stream_of(args, chain, WAITS), ramp() + first // 4, index, 0)
        for word in range(4):
            as_double_vectors(levels + first)[word] = unit(doubles(random[word]))
    values = args.values + ((chain.values + segment.start + 1) * args.feature_count - args.drivers)
    for j in range(chain.k):
        count = 0
        for step in range(steps - (segment.stop == chain.span)):
            if path[step] == j and path[step + 1] >= 0:
                members[count], count = step, count + 1
        source = levels if drawing else waits
        for place in range(count):
            gathered[place], columns[place] = source[members[place]], path[members[place] + 1]
        for driver in range(args.drivers):
            column, stride = columns + (driver + 1) * room, args.feature_count
            for place in range(count):
                column[place] = values[members[place] * stride + driver]
        _sum_row(args, chain, index, j, count, gathered, columns, room)
        for place in range(count if drawing else 0):
            waits[members[place]] = gathered[place]


@inlined
def _sum_row(
    args: Arguments, chain: Record, index: int, j: int, count: int, gathered: Pointer, columns: Pointer, room: int
) -> None:
    """`gathered` has the waits' logs, or uniform draws that it turns into those."""
    drivers, size, drawing = args.drivers, sum_count(args.drivers), chain.turn % 2 == 0
    x = as_double_vectors(columns + (drivers + 1) * room)
    terms, sums = x + drivers, x + (drivers + chain.k)
    for entry in range(chain.k * size):
        sums[entry] = doubles(0)
    row = as_doubles(sums + chain.k * size)
    for k in range(chain.k):
        row[k] = math.exp(logits_of(args, chain, j, k)[0])
    for first in range(0, count, WIDTH):
        real, held = doubles(ramp()) < count - first, as_double_vectors(gathered + first)
        for driver in range(drivers):
            x[driver] = where(real, doubles(as_vectors(columns + ((driver + 1) * room + first))[0]), 0)
        for k in range(chain.k):
            slopes, terms[k] = logits_of(args, chain, j, k) + 1, doubles(0)
            for driver in range(drivers):
                terms[k] = fma(x[driver], slopes[driver], terms[k])
        if drawing:
            held[0] = _draw_waits(chain, row, where(real, held[0], 0.5), terms)
        following = doubles(as_vectors(columns + first)[0])
        for k in range(chain.k):
            if drawing or k != j:
                term = terms[k] if drawing else whole_range.exp(terms[k] + where(real, held[0], 0))
                sums[k * size + triangle(drivers + 1) - 1] += where(real, term, 0)
                _add_moments(sums + k * size, x, where(real, term, 0), following == k, drivers * (k != j))
    for k in range(chain.k):
        for entry in range(size if drawing else triangle(drivers + 1) * (k != j)):
            sums_of(args, chain, index, j * chain.k + k)[entry] = sum_of(sums[k * size + entry])


@inlined
def _draw_waits(chain: Record, row: Pointer, levels: Vector, terms: Pointer) -> Vector:
    """Returns their logs, and turns each term into wait·exp(term)."""
    best, rate = doubles(0), doubles(0)
    for k in range(chain.k):
        best = maximum(terms[k], best)
    for k in range(chain.k):
        terms[k] = precise.exp(terms[k] - best)
        rate = fma(terms[k], row[k], rate)
    scaled = (0 - precise.log(levels)) / rate
    for k in range(chain.k):
        terms[k] *= scaled
    return precise.log(scaled) - best


@inlined
def _add_moments(sums: Pointer, x: Pointer, term: Vector, moved: Vector, drivers: int) -> None:
    for i in range(drivers):
        weighted = term * x[i]
        for j in range(i + 1):
            sums[triangle(i) + j] = fma(weighted, x[j], sums[triangle(i) + j])
        sums[triangle(drivers) + i] += weighted
        sums[triangle(drivers + 1) + i] += where(moved, x[i], 0)
