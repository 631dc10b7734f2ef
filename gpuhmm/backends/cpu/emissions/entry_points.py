"""The loops that are compiled for each family, which the paths and the proposals call through their addresses.

Each does enough to hide the call. All return a double, so that one kind of call serves them.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.emissions import family
from gpuhmm.backends.cpu.emissions.slots import parameters_of, priors_of, statistics_of
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.purposes import HELD
from gpuhmm.device.intrinsics import WIDTH, Pointer, floats, inlined, where
from gpuhmm.device.intrinsics.pointers import Doubles, Floats, Integers, Shorts, Vectors, as_vectors, stack_vectors
from gpuhmm.device.intrinsics.transposes import ramp, transpose
from gpuhmm.device.intrinsics.vectors import element, with_element
from gpuhmm.device.triangular import copy

FEW = 32  # features and coefficients, which may be copied to the stack


@inlined
def _held(args: Arguments, coefficients: Pointer, held: Pointer) -> Pointer:
    """A copy of a few coefficients. The output can't overlap that, so they are loaded and converted only once."""
    if args.coefficient_count > FEW:
        return coefficients
    copy(coefficients, held, args.coefficient_count)
    return held


@inlined
def _densities(args: Arguments, coefficients: Pointer, count: int, values: Pointer, steps: int, out: Pointer) -> float:
    held = stack_vectors(FEW)
    for k in range(count):
        own = _held(args, coefficients + k * args.coefficient_count, held)
        for step in range(steps):
            out[step * count + k] = family.log_density(args, own, values + step * args.feature_count)
    return 0.0


def tile_densities(args: Arguments, coefficients: Vectors, k: int, values: Vectors, steps: int, out: Vectors) -> float:
    """[step, state], with lanes across the vectors."""
    return _densities(args, coefficients, k, values, steps, out)


def lane_densities(args: Arguments, coefficients: Vectors, k: int, values: Floats, steps: int, out: Vectors) -> float:
    """[step, group], with a group of states across each of the k vectors."""
    return _densities(args, coefficients, k, values, steps, out)


def compare_sides(args: Arguments, sides: Vectors, values: Floats, members: Integers, count: int, out: Floats) -> float:
    """Each member's log2 density under the second element's coefficients, less that under the first's."""
    for index in range(count):
        densities = family.deal_density(args, sides, values + members[index] * args.feature_count)
        out[index] = element(densities, 1) - element(densities, 0)
    return 0.0


def compare_sides_tiled(
    args: Arguments, sides: Vectors, values: Floats, members: Integers, count: int, out: Floats
) -> float:
    """The same, with members across the vectors. It may write up to a vector past the last."""
    first, second, rows = stack_vectors(FEW), stack_vectors(FEW), stack_vectors(FEW)
    for entry in range(args.coefficient_count):
        first[entry], second[entry] = floats(element(sides[entry], 0)), floats(element(sides[entry], 1))
    for start in range(0, count, WIDTH):
        for feature in range(args.feature_count):
            row = floats(0)
            for lane in range(WIDTH):
                row = with_element(
                    row, lane, values[members[min(start + lane, count - 1)] * args.feature_count + feature]
                )
            rows[feature] = row
        as_vectors(out + start)[0] = family.deal_density(args, second, rows) - family.deal_density(args, first, rows)
    return 0.0


def gather_sides(
    args: Arguments, sums: Doubles, values: Floats, path: Shorts, second: int, members: Integers, count: int
) -> float:
    """Add each member to the statistics of its side."""
    for index in range(count):
        position = members[index]
        statistics, observation = (
            sums + (path[position] == second) * args.statistic_count,
            values + position * args.feature_count,
        )
        family.accumulate(args, statistics, observation, 0, 1)
    return 0.0


def estimate_side(args: Arguments, statistics: Doubles, priors: Doubles, shared: Doubles, out: Floats) -> float:
    family.estimate(args, statistics, priors, shared, statistics + args.statistic_count, out)
    return 0.0


def state_marginal(args: Arguments, number: int, statistics: Doubles, k: int, index: int) -> float:
    """Of chain `number`'s state k, whose held parameters are first drawn unless the random numbers' `index` is −1."""
    chain = args.chains[number]
    (priors, shared), parameters = priors_of(args, chain), parameters_of(args, chain, k)
    work = statistics_of(args, chain, chain.k_plus + 1)
    if index >= 0:
        family.propose(args, statistics, priors, shared, parameters, work, stream_of(args, chain, HELD), index)
    return family.log_marginal(args, statistics, priors, shared, parameters, work)


def expand_points(
    args: Arguments, values: Floats, members: Integers, count: int, points: Vectors, parameters: Doubles, out: Doubles
) -> float:
    """The members' rows are first packed into vectors, in `points`. The last vector is filled out with missing ones."""
    square = stack_vectors(WIDTH)
    vectors = (count + WIDTH - 1) // WIDTH
    for vector in range(vectors):
        for first in range(0, args.feature_count, WIDTH):
            for lane in range(WIDTH):
                square[lane] = as_vectors(values + (members[vector * WIDTH + lane] * args.feature_count + first))[0]
            transpose(square)
            for feature in range(min(WIDTH, args.feature_count - first)):
                points[vector * args.feature_count + first + feature] = square[feature]
    for place in range(max(vectors - 1, 0) * args.feature_count, vectors * args.feature_count):
        points[place] = where(ramp() < count - (vectors - 1) * WIDTH, points[place], math.nan)
    family.expand(args, points, args.paths, parameters, out, count, 0 * count, vectors, 1 + 0 * count)
    return 0.0
