"""The forward filter over one window of a walk."""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.smoothing.densities import fill_densities
from gpuhmm.backends.layout import FILTERED, PREDICTED, SMOOTHED
from gpuhmm.backends.smoothing import messages
from gpuhmm.backends.smoothing import walk as walks
from gpuhmm.backends.smoothing.messages import START, THRESHOLD, TILE_FIELDS, TOP, TOP_POWER
from gpuhmm.backends.smoothing.walk import BATCH, CHANCES, CHANGED, DENSITIES, FLOWS, FULL_TOTALS, PLAIN, POWERS, TOTALS
from gpuhmm.device.intrinsics import Pointer, Vector, floats, inlined, jitted, where
from gpuhmm.device.intrinsics.elementary import log2, power_of_two
from gpuhmm.device.intrinsics.pointers import row_of
from gpuhmm.device.intrinsics.vectors import doubles
from gpuhmm.device.triangular import copy


@inlined
def filter_window(args: Arguments, walk: Record, first: int, work: Pointer, own: Pointer, k: int) -> Vector:
    """From this step on. Returns the window's part of the log2 likelihood, unless it is for smoothing."""
    steps = min(walk.steps - first, args.window + 0)
    messages.set_plain_form(walks.message_at(work, 0, k), own + PLAIN * k, k)
    mass = messages.sum_over_states(own + PLAIN * k, k)
    log2_likelihood = doubles(0)
    for index in range(steps):
        step = first + index
        if index % BATCH == 0:
            values = row_of(args.values, walk.row + step, args.feature_count)
            coefficients = walks.tile_of(args, walk) + k * (TILE_FIELDS + 2 * k)
            fill_densities(args, coefficients, k, values, min(steps - index, BATCH), work + DENSITIES * k)
        reachable = walks.tile_of(args, walk) + START * k
        if args.marks[walk.row + step].starts:
            mass = _start(walks.tile_of(args, walk), own, k)
        else:
            reachable = _predict(args, walk, step, walks.message_at(work, index, k), work, own, k)
        if args.conditioning == PREDICTED:
            _set_predicted(own, mass, k)
        densities = work + k * (DENSITIES + index % BATCH)
        message = walks.message_at(work, index + 1, k)
        power = messages.observe(densities, reachable, own + TOTALS * k, own + POWERS * k, message, own + PLAIN * k, k)
        if args.conditioning != SMOOTHED:
            before = mass
            mass = messages.sum_over_states(own + PLAIN * k, k)
            log2_likelihood += doubles(power)
            if step + 1 == walk.steps or args.marks[walk.row + step + 1].starts:
                log2_likelihood += doubles(where(mass > 0, log2(mass) - TOP_POWER, -math.inf))
            _report(args, walk, step, power, before, mass, own, k)
    return log2_likelihood


@inlined
def _start(tile: Pointer, own: Pointer, k: int) -> Vector:
    """Predict a sequence's first state, and return the mass that the prediction is out of."""
    for state in range(k):
        own[TOTALS * k + state] = tile[START * k + state] * floats(TOP)
        own[POWERS * k + state] = floats(0)
        own[CHANGED * k + state] = floats(0)
    return floats(TOP)


@inlined
def _predict(
    args: Arguments, walk: Record, step: int, message: Pointer, work: Pointer, own: Pointer, k: int
) -> Pointer:
    """From the message of the step before. Returns vectors that are positive for the states that can be reached.

    Usually those are all the draws' states, and work on the next densities need not wait for this prediction.
    """
    matrices = walks.matrices_after(args, walk, step - 1, work, k)
    listed = walks.sources_of(work, k)
    messages.carry(own + PLAIN * k, matrices, listed, own + TOTALS * k, k)
    if messages.is_too_small(walks.tile_of(args, walk), own + TOTALS * k, k):
        _predict_in_full(walks.tile_of(args, walk), matrices, message, work, k)
        copy(work + FULL_TOTALS * k, own + TOTALS * k, k)
        copy(work + walks.FULL_POWERS * k, own + POWERS * k, k)
        copy(work + walks.FULL_CHANGED * k, own + CHANGED * k, k)
        return work + FULL_TOTALS * k
    for state in range(k):
        own[POWERS * k + state] = floats(0)
    if args.conditioning == FILTERED:
        messages.carry(own + PLAIN * k, matrices + k * k, listed, own + CHANGED * k, k)
    return walks.tile_of(args, walk) + THRESHOLD * k


@jitted
def _predict_in_full(tile: Pointer, matrix: Pointer, message: Pointer, work: Pointer, k: int) -> None:
    listed = walks.sources_of(work, k)
    for state in range(k):
        total, changed, power = messages.flows_in_full(tile, matrix, listed, message, work + FLOWS * k, state, k)
        work[FULL_TOTALS * k + state] = total
        work[walks.FULL_CHANGED * k + state] = changed
        work[walks.FULL_POWERS * k + state] = power


@inlined
def _set_predicted(own: Pointer, mass: Vector, k: int) -> None:
    for state in range(k):
        chance = own[TOTALS * k + state] / mass * power_of_two(own[POWERS * k + state])
        own[CHANCES * k + state] = where(chance > floats(walks.NEGLIGIBLE), chance, 0)


@inlined
def _report(
    args: Arguments, walk: Record, step: int, power: Vector, before: Vector, mass: Vector, own: Pointer, k: int
) -> None:
    """`before` and `mass` are the sums of the plain forms at the last step and at this one."""
    change = floats(0)
    if args.conditioning == FILTERED:
        scale = 1 / mass
        for state in range(k):
            plain = own[PLAIN * k + state]
            counts = plain > floats(walks.NEGLIGIBLE * TOP)
            own[CHANCES * k + state] = where(counts, plain * scale, 0)
            change += where(counts, plain * scale * own[CHANGED * k + state] / own[TOTALS * k + state], 0)
    if walk.sums:
        walks.report_change(args, walk, step, change)
        walks.report_terms(args, walk, step, own + CHANCES * k, k)
    slot = args.marks[walk.row + step].slot
    if slot >= 0:
        walks.keep(args, walk, slot, where(mass > 0, power + log2(mass / before), -math.inf), own + CHANCES * k, k)
