"""The messages of the forward-backward algorithm, and the transitions that carry them from step to step.

A message is a float32 mantissa for each state and then an exponent of two for each, so a state is never lost, however
far behind it falls. Its plain form is one float for each, scaled so that the largest is near TOP. A prediction uses the
plain form, unless it comes out so small that what that form drops could matter. Then it is made in full.
"""

import math

from gpuhmm.backends.smoothing.sources import source_at, source_count
from gpuhmm.backends.transitions.driven import driven_row
from gpuhmm.device.intrinsics import Pointer, Vector, floats, fma, inlined, jitted, where
from gpuhmm.device.intrinsics.elementary import exp2_near_zero, exponent_of, mantissa_of, maximum, power_of_two
from gpuhmm.device.intrinsics.vectors import any_of, rint

TOP_POWER = 114  # a thousand plain forms can still be added
TOP = 2.0**TOP_POWER
LEAST_POWER = -14  # of a plain form, so that its product with any transition is a normal number
LEAST_PREDICTION = 2.0 ** (LEAST_POWER + 24)  # from here up, what the plain form drops is lost in rounding
# A tile of draws has a vector for each state in these fields. Then come two matrices as [from, to]: the transitions,
# and those that change the regime. Last are the coefficients as [state, coefficient], and the terms as [term, state].
START, REGIME, THRESHOLD, TILE_FIELDS = range(4)


@inlined
def _plain(mantissa: Vector, exponent: Vector) -> Vector:
    return where(exponent >= LEAST_POWER - TOP_POWER, mantissa * power_of_two(exponent + TOP_POWER), 0)


@inlined
def set_plain_form(message: Pointer, plain: Pointer, k: int) -> None:
    for state in range(k):
        plain[state] = _plain(message[state], message[k + state])


@inlined
def sum_over_states(values: Pointer, k: int) -> Vector:
    total = values[0]
    for state in range(1, k):
        total += values[state]
    return total


@inlined
def carry(plain: Pointer, matrix: Pointer, listed: Pointer, totals: Pointer, k: int) -> None:
    for target in range(k):
        total = floats(0)
        for index in range(source_count(listed, target, k)):
            j = source_at(listed, target, index, k)
            total = fma(plain[j], matrix[j * k + target], total)
        totals[target] = total


@inlined
def is_too_small(tile: Pointer, totals: Pointer, k: int) -> bool:
    """Whether the prediction must be made in full. A state that only pads a draw has a threshold of 0."""
    small = totals[0] < tile[THRESHOLD * k]
    for state in range(1, k):
        small = small | (totals[state] < tile[THRESHOLD * k + state])
    return any_of(small)


@jitted
def flows_in_full(
    tile: Pointer, matrix: Pointer, listed: Pointer, message: Pointer, flows: Pointer, target: int, k: int
) -> tuple[Vector, Vector, Vector]:
    """Set each source's flow into a target. Returns their total, the part of it that comes from other regimes, and the
    power of two that multiplies them all.
    """
    power = floats(-math.inf)
    for index in range(source_count(listed, target, k)):
        j = source_at(listed, target, index, k)
        power = maximum(message[k + j] + exponent_of(matrix[j * k + target]), power)
    total = floats(0)
    changed = floats(0)
    for index in range(source_count(listed, target, k)):
        j = source_at(listed, target, index, k)
        chance = matrix[j * k + target]
        flows[j] = _plain(message[j] * mantissa_of(chance), message[k + j] + exponent_of(chance) - power)
        total += flows[j]
        changed += where(tile[REGIME * k + j] == tile[REGIME * k + target], 0, flows[j])
    return total, changed, power


@inlined
def observe(
    densities: Pointer, reachable: Pointer, totals: Pointer, powers: Pointer, message: Pointer, plain: Pointer, k: int
) -> Vector:
    """Set a message from its prediction and the log2 densities, and return the power of two that was taken out.

    `reachable` is positive just where the totals are. A draw under which the step is impossible goes on as if it were
    missing, and gets a power of minus infinity.
    """
    best = floats(-math.inf)
    for state in range(k):
        best = maximum(where(reachable[state] > 0, densities[state], -math.inf), best)
    top = floats(-math.inf)
    for state in range(k):
        density = where(best > -math.inf, densities[state] - best, 0)
        whole = rint(density)
        exponent = maximum(exponent_of(totals[state]) + (powers[state] + whole), floats(-math.inf))
        plain[state] = mantissa_of(totals[state]) * exp2_near_zero(density - whole)
        powers[state] = exponent
        top = maximum(exponent, top)
    for state in range(k):
        message[state] = plain[state]
        message[k + state] = powers[state] - top
        plain[state] = _plain(plain[state], powers[state] - top)
    return best + (top - TOP_POWER)


@jitted
def drive(tile: Pointer, covariates: Pointer, matrices: Pointer, k: int, count: int, slope_count: int) -> None:
    """Set the two matrices for the step that has these covariates.

    A state has `count` coefficients, which end with its logits.
    """
    coefficients = tile + k * (TILE_FIELDS + 2 * k)
    for j in range(k):
        driven_row(
            coefficients + ((j + 1) * count - k * (slope_count + 1)), covariates, matrices + j * k, k, slope_count
        )
        for target in range(k):
            same = tile[REGIME * k + j] == tile[REGIME * k + target]
            matrices[(k + j) * k + target] = where(same, 0, matrices[j * k + target])
