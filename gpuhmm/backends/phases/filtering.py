"""The forward filter over a tile's phases.

It is scaled and has a floor, as the other path samplers' filters do. The same code also runs in log2 with no floor, for
the lanes that the floor may have changed, and wherever a likelihood must be exact.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.paths.messages import NEAR_FLOOR, TOP_POWER
from gpuhmm.backends.cpu.phases.lanes import densities_at
from gpuhmm.backends.phases.chain import Phases
from gpuhmm.backends.phases.tile import Lanes
from gpuhmm.device.intrinsics import Pointer, Vector, floats, fma, inlined, jitted, where
from gpuhmm.device.intrinsics.elementary import LEAST_POWER, LN2, exp2, exponent_of, log2, maximum, power_of_two
from gpuhmm.device.intrinsics.vectors import any_of, doubles
from gpuhmm.device.triangular import copy


@inlined
def saved_message(args: Arguments, lanes: Lanes, phases: Phases, first: int) -> Pointer:
    """The one before the window that starts at this step."""
    held = 1 + min(lanes.steps, args.window + 0)
    return phases.messages + (held + first // args.window) * phases.firsts[args.k_max]


@jitted
def run_filter(args: Arguments, lanes: Lanes, phases: Phases, in_logs: bool) -> Vector:
    """Returns the log-likelihoods, with NaN where the floor rivals the messages. The last window's messages stay."""
    count = phases.firsts[args.k_max] + 0
    total = doubles(0)
    for first in range(0, lanes.steps, args.window):
        if first:
            copy(phases.messages + args.window * count, saved_message(args, lanes, phases, first), count)
        total += filter_window(args, lanes, phases, first, in_logs)
    return LN2 * total


@jitted
def filter_window(args: Arguments, lanes: Lanes, phases: Phases, first: int, in_logs: bool) -> Vector:
    """Returns its part of the log2 likelihoods."""
    if in_logs:  # each branch is compiled for its own arithmetic
        return _filter(args, lanes, phases, first, True)
    return _filter(args, lanes, phases, first, False)


@inlined
def _filter(args: Arguments, lanes: Lanes, phases: Phases, first: int, in_logs: bool) -> Vector:
    count = phases.firsts[args.k_max] + 0
    emitters = count if args.earlier_states else args.k_max + 0
    top = floats(-math.inf) if first else floats(0 if in_logs else 1)
    for phase in range(count if first else 0):
        phases.messages[phase] = saved_message(args, lanes, phases, first)[phase]
        top = maximum(phases.messages[phase], top)
    total = doubles(0)
    for step in range(first, min(first + args.window, lanes.steps)):
        densities = densities_at(args, lanes, phases.coefficients, emitters, step, phases.work)
        power = floats(0) - top if in_logs else TOP_POWER - exponent_of(top)
        scale = _set_factors(densities, emitters, power, phases.factors, in_logs) - power
        message = phases.messages + (step - first + 1) * count
        if args.durations and step and not in_logs:
            top = _through_stages(phases, args.k_max + 0, message + (0 - count), message)
        else:
            top = _through_edges(args, phases, step, message, in_logs)
        if not in_logs:
            scale = where(top < floats(NEAR_FLOOR), floats(math.nan), scale)
        total += doubles(where(lanes.lengths > step, scale, 0))
        if any_of(lanes.lengths == step + 1):
            last = _arriving(phases, message, count, in_logs)
            total += doubles(where(lanes.lengths == step + 1, last if in_logs else log2(last), 0))
    return total


@inlined
def _through_edges(args: Arguments, phases: Phases, step: int, message: Pointer, in_logs: bool) -> Vector:
    """Write a step's message, which follows the last one in memory. Returns its largest entry."""
    count = phases.firsts[args.k_max] + 0
    top = floats(-math.inf)
    for phase in range(count):
        predicted = _arriving(phases, message + (0 - count), phase, in_logs) if step else phases.starts[phase]
        factor = phases.factors[phase if args.earlier_states else phases.owners[phase] + 0]
        message[phase] = predicted + factor if in_logs else fma(predicted, factor, 1)
        top = maximum(message[phase], top)
    return top


@inlined
def _through_stages(phases: Phases, k: int, before: Pointer, message: Pointer) -> Vector:
    """The same under durations, but faster: the flow into a state is summed once, whatever the lanes' shapes."""
    top = floats(-math.inf)
    for state in range(k):
        entering = floats(0)
        for source in range(k):
            entering = fma(before[phases.firsts[source]], phases.entries[state * k + source], entering)
        factor = phases.factors[state]
        above = floats(0)
        for phase in range(phases.firsts[state + 1] - 1, phases.firsts[state] - 1, -1):
            weights = phases.weights + phases.edges[phase]
            own = before[phase]
            predicted = fma(entering, phases.has_more[phase], fma(above, weights[1], own * weights[0]))
            message[phase] = fma(predicted, factor, 1)
            top = maximum(message[phase], top)
            above = own
    return top


@inlined
def _set_factors(densities: Pointer, count: int, power: Vector, factors: Pointer, in_logs: bool) -> Vector:
    """Each density over the largest, times 2^power. Returns the log2 of that largest."""
    best = floats(-math.inf)
    for index in range(count):
        best = maximum(densities[index], best)
    for index in range(count):
        relative = maximum(densities[index] - best, floats(-math.inf))
        factors[index] = relative + power if in_logs else _from_log2(relative) * power_of_two(power)
    return best


@inlined
def _arriving(phases: Phases, message: Pointer, phase: int, in_logs: bool) -> Vector:
    """The flow into a phase."""
    if not in_logs:
        edge = phases.edges[phase] + 0
        flow = message[phases.sources[edge]] * phases.weights[edge]
        flow = fma(message[phases.sources[edge + 1]], phases.weights[edge + 1], flow)
        edge += 2
        while edge < phases.edges[phase + 1]:
            flow = fma(message[phases.sources[edge]], phases.weights[edge], flow)
            edge += 1
        return flow
    total = floats(0)
    best = floats(-math.inf)
    for edge in range(phases.edges[phase], phases.edges[phase + 1]):
        best = maximum(message[phases.sources[edge]] + phases.weights[edge], best)
    for edge in range(phases.edges[phase], phases.edges[phase + 1]):
        total += _from_log2(message[phases.sources[edge]] + phases.weights[edge] - best)
    return where(best > -math.inf, best + log2(total), best)


@inlined
def _from_log2(log: Vector) -> Vector:
    return exp2(maximum(log, floats(LEAST_POWER)))
