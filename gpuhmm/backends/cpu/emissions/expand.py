"""Expand each occupied state's log-likelihood about its parameters, along a segment of the path."""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions.slots import (
    expansion_of,
    parameters_of,
)
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.pointers import Floats, Pointer, as_integers, call
from gpuhmm.device.intrinsics.transposes import load_shorts, ramp
from gpuhmm.device.intrinsics.vectors import WIDTH, bits_of


def scratch_floats(emission: Specialisation, steps: int) -> int:
    return (steps + WIDTH) * (emission.feature_count + 1) if emission.expansion_count else 0


def expand_likelihood(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[args.segments[item].chain]
    for k in range(0 if chain.idle else chain.k_plus):
        call(args.expand_state, (args, item, k, k, scratch))


@inlined
def _partial(args: Arguments, chain: Record, index: int, k: int) -> Pointer:
    return args.partials + (chain.partials + (index * (chain.room + 1) + k) * args.expansion_count)


def expand_state(args: Arguments, item: int, label: int, k: int, scratch: Floats) -> float:
    """For a segment's points of one label, about state k's parameters. They are first packed into vectors."""
    segment, chain = args.segments[item], args.chains[args.segments[item].chain]
    index, path, width = item - chain.first_segment, args.paths + chain.path, args.feature_count
    members, count = as_integers(scratch), 0
    for first in range(segment.start, segment.stop, WIDTH):
        found = bits_of((load_shorts(path + first) == label) & (ramp() < segment.stop - first))
        while found:
            members[count], count, found = first + trailing_zeros(found), count + 1, found & (found - 1)
    vectors, values = (count + WIDTH - 1) // WIDTH, args.values + chain.values * width
    points = scratch + vectors * WIDTH
    for vector in range(vectors):
        block, left = members + vector * WIDTH, count - vector * WIDTH
        for feature in range(width):
            column, target = values + feature, points + (vector * width + feature) * WIDTH
            if left >= WIDTH:
                for lane in range(WIDTH):
                    target[lane] = column[block[lane] * width]
            else:
                for lane in range(WIDTH):
                    target[lane] = column[block[lane] * width] if lane < left else math.nan
    return call(
        args.expand_points, (args, points, vectors, parameters_of(args, chain, k), _partial(args, chain, index, k))
    )


@jitted
def sum_expansion(args: Arguments, chain: Record, k: int) -> None:
    """Over the chain's segments."""
    for entry in range(args.expansion_count):
        total = 0.0
        for index in range(chain.segments):
            total += _partial(args, chain, index, k)[entry]
        expansion_of(args, chain, k)[entry] = total
