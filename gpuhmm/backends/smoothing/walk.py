"""Where a walk's inputs and scratch are, and what it writes at each step.

A walk is a tile of one series' draws, along some of its whole sequences. A vector has a draw in each element.
"""

from typing import Any

import numpy as np

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.smoothing.messages import TILE_FIELDS, drive
from gpuhmm.backends.smoothing.sources import list_size
from gpuhmm.device.intrinsics import WIDTH, Pointer, Vector, floats, fma, inlined
from gpuhmm.device.intrinsics.pointers import as_integers, as_vectors, row_of
from gpuhmm.device.intrinsics.vectors import store_sum
from gpuhmm.device.triangular import copy

BATCH = 16  # steps whose densities are found together
NEGLIGIBLE = 2.0**-80  # a probability that counts as 0, which keeps subnormal numbers out of the sums
# A pass keeps a vector for each state in these fields, in registers if the states are few.
PLAIN, TOTALS, POWERS, CHANGED, CHANCES, HIGHEST, OWN_FIELDS = range(7)
# The scratch starts with room for those, and then has the results of a step that is made in full. After it come a
# batch of densities, the two matrices where covariates drive them, the list of sources, a window of messages, and the
# saved messages.
FLOWS, FULL_TOTALS, FULL_POWERS, FULL_CHANGED, LATER, DENSITIES = range(OWN_FIELDS, OWN_FIELDS + 6)


def scratch_floats(k: Any, steps: Any, window: int) -> Any:
    messages = 1 + np.minimum(steps, window) + -(-steps // window)
    return WIDTH * (k * (DENSITIES + BATCH + 2 * k + 2 * messages) + list_size(k))


@inlined
def message_at(work: Pointer, place: int, k: int) -> Pointer:
    """Place 0 has the message before the window."""
    return work + (k * (DENSITIES + BATCH + 2 * k + 2 * place) + list_size(k))


@inlined
def sources_of(work: Pointer, k: int) -> Pointer:
    return as_integers(work + k * (DENSITIES + BATCH + 2 * k))


@inlined
def tile_of(args: Arguments, walk: Record) -> Pointer:
    return as_vectors(args.draw_tiles + walk.tile)


@inlined
def matrices_after(args: Arguments, walk: Record, step: int, work: Pointer, k: int) -> Pointer:
    """Those of the transition out of a step."""
    if not args.slope_count:
        return tile_of(args, walk) + TILE_FIELDS * k
    covariates = row_of(args.values, walk.row + step + 1, args.feature_count) + (0 - args.slope_count)
    driven = work + k * (DENSITIES + BATCH)
    drive(tile_of(args, walk), covariates, driven, k, args.coefficient_count + 0, args.slope_count + 0)
    return driven


@inlined
def report_change(args: Arguments, walk: Record, step: int, change: Vector) -> None:
    """Sum the chance of a change of regime over the draws."""
    store_sum(row_of(args.tile_sums + walk.tile_sums, step, walk.sums), change)


@inlined
def report_terms(args: Arguments, walk: Record, step: int, chances: Pointer, k: int) -> None:
    """Sum each term over the states, weighted by their probabilities, and over the draws."""
    terms = tile_of(args, walk) + k * (TILE_FIELDS + 2 * k + args.coefficient_count)
    sums = row_of(args.tile_sums + walk.tile_sums, step, walk.sums)
    for term in range(walk.sums - 1):
        total = floats(0)
        for state in range(k):
            total = fma(chances[state], terms[term * k + state], total)
        store_sum(sums + (1 + term), total)


@inlined
def keep(args: Arguments, walk: Record, slot: int, score: Vector, chances: Pointer, k: int) -> None:
    """Write each draw's own figures at a step."""
    kept = as_vectors(row_of(args.by_draw + walk.by_draw, slot, walk.kept_floats))
    kept[0] = score
    if walk.keeps_states:
        copy(chances, kept + 1, k)
