"""The loops that are compiled for each family, which the paths and the moves call through their addresses.

Each does enough to hide the call. All return a double, so that one kind of call serves them.
"""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.emissions import family
from gpuhmm.device.intrinsics.pointers import Doubles, Floats, Integers, Shorts, Vectors
from gpuhmm.device.intrinsics.vectors import element


def tile_densities(
    args: Arguments, coefficients: Vectors, states: int, values: Vectors, steps: int, out: Vectors
) -> float:
    """[step, state], with lanes across the vectors."""
    for k in range(states):
        for step in range(steps):
            observation = values + step * args.feature_count
            out[step * states + k] = family.log_density(args, coefficients + k * args.coefficient_count, observation)
    return 0.0


def lane_densities(
    args: Arguments, coefficients: Vectors, groups: int, values: Floats, steps: int, out: Vectors
) -> float:
    """[step, group], with a group of states across each vector."""
    for group in range(groups):
        for step in range(steps):
            observation, packed = values + step * args.feature_count, coefficients + group * args.coefficient_count
            out[step * groups + group] = family.log_density(args, packed, observation)
    return 0.0


def compare_sides(args: Arguments, sides: Vectors, values: Floats, members: Integers, count: int, out: Floats) -> float:
    """Each member's log2 density under the second element's coefficients, less that under the first's."""
    for index in range(count):
        densities = family.log_density(args, sides, values + members[index] * args.feature_count)
        out[index] = element(densities, 1) - element(densities, 0)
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
        family.accumulate(
            args, statistics, observation, args.parameters, args.priors, (count, count, count), count, 0, 1
        )
    return 0.0


def estimate_side(args: Arguments, statistics: Doubles, priors: Doubles, shared: Doubles, out: Floats) -> float:
    family.estimate(args, statistics, priors, shared, statistics + args.statistic_count, out)
    return 0.0


def state_marginal(args: Arguments, statistics: Doubles, priors: Doubles, shared: Doubles, work: Doubles) -> float:
    return family.log_marginal(args, statistics, priors, shared, work)
