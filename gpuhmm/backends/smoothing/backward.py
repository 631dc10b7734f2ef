"""The backward pass over one window of a walk.

Each state's smoothed probability is shared among the states of the step before, as their flows into it are. That needs
the filter's messages and no densities.
"""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.smoothing import messages
from gpuhmm.backends.smoothing import walk as walks
from gpuhmm.backends.smoothing.messages import THRESHOLD, TOP
from gpuhmm.backends.smoothing.sources import is_listed, source_at, source_count
from gpuhmm.backends.smoothing.walk import BATCH, CHANCES, FLOWS, FULL_TOTALS, HIGHEST, LATER, NEGLIGIBLE, PLAIN, TOTALS
from gpuhmm.device.intrinsics import Pointer, Vector, floats, fma, inlined, jitted, where
from gpuhmm.device.intrinsics.elementary import maximum
from gpuhmm.device.intrinsics.vectors import any_in_team
from gpuhmm.device.triangular import copy

TINY = 2.0**-110  # sums start from this, so that none is subnormal
MOST_UNVISITED = 1e-3  # a draw whose path may miss a state more often than this gets paths, which visit them all


@inlined
def smooth_window(args: Arguments, walk: Record, first: int, work: Pointer, own: Pointer, k: int) -> bool:
    """The window starts at this step. The scratch has the probabilities of the step after it, and gets this one's.

    Before the first step at which anything is wanted, the pass goes on only to see whether the paths visit every state.
    It returns whether it has still to go on.
    """
    chances = own + CHANCES * k
    unfinished = True
    copy(work + CHANCES * k, chances, k)
    copy(work + HIGHEST * k, own + HIGHEST * k, k)
    for step in range(min(first + args.window, walk.steps + 0) - 1, first - 1, -1):
        message = walks.message_at(work, step - first + 1, k)
        messages.set_plain_form(message, own + PLAIN * k, k)
        if step + 1 < walk.steps and not args.marks[walk.row + step + 1].starts:
            change = _step_back(args, walk, step, message, work, own, k)
            if walk.sums:
                walks.report_change(
                    args, walk, step + 1, where(change > floats(NEGLIGIBLE * TOP), change * floats(1 / TOP), 0)
                )
        scale = 1 / messages.sum_over_states(own + PLAIN * k, k)
        for state in range(k):
            plain = own[PLAIN * k + state]
            chances[state] = where(plain > floats(NEGLIGIBLE * TOP), plain * scale, 0)
            own[HIGHEST * k + state] = maximum(chances[state], own[HIGHEST * k + state])
        mark = args.marks[walk.row + step]
        if walk.sums:
            walks.report_terms(args, walk, step, chances, k)
            if mark.starts:
                walks.report_change(args, walk, step, floats(0))
        if mark.slot >= 0:
            walks.keep(args, walk, mark.slot, floats(0), chances, k)
        if step < walk.first_wanted and step % BATCH == 0 and _all_are_visited(walks.tile_of(args, walk), own, k):
            unfinished = False
            break
    copy(chances, work + CHANCES * k, k)
    copy(own + HIGHEST * k, work + HIGHEST * k, k)
    return unfinished


@inlined
def _all_are_visited(tile: Pointer, own: Pointer, k: int) -> bool:
    """Whether every draw's path is all but sure to enter each of its states at the steps so far."""
    doubt = floats(0)
    for state in range(k):
        doubt += where(tile[THRESHOLD * k + state] > 0, 1 - own[HIGHEST * k + state], 0)
    return not any_in_team(doubt > floats(MOST_UNVISITED))


@inlined
def _step_back(
    args: Arguments, walk: Record, step: int, message: Pointer, work: Pointer, own: Pointer, k: int
) -> Vector:
    """Turn a step's plain form into its smoothed probabilities, and return the chance of a change after it.

    Both are scaled up by TOP.
    """
    matrices = walks.matrices_after(args, walk, step, work, k)
    plain = own + PLAIN * k
    shares = own + TOTALS * k
    listed = walks.sources_of(work, k)
    messages.carry(plain, matrices, listed, shares, k)
    if messages.is_too_small(walks.tile_of(args, walk), shares, k):
        copy(own + CHANCES * k, work + LATER * k, k)
        in_full = _step_back_in_full(walks.tile_of(args, walk), matrices, message, work, k)
        copy(work + FULL_TOTALS * k, plain, k)
        return in_full
    for state in range(k):
        shares[state] = own[CHANCES * k + state] * _scaled_inverse(shares[state])
    if is_listed(listed, k):
        return _share_by_list(matrices, listed, shares, plain, work + FULL_TOTALS * k, k)
    change = floats(0)
    for j in range(k):
        onward = floats(TINY)
        crossing = floats(TINY)
        for target in range(k):
            onward = fma(matrices[j * k + target], shares[target], onward)
            crossing = fma(matrices[(k + j) * k + target], shares[target], crossing)
        change = fma(plain[j], crossing, change)
        plain[j] *= onward
    return change


@jitted
def _share_by_list(
    matrices: Pointer, listed: Pointer, shares: Pointer, plain: Pointer, onward: Pointer, k: int
) -> Vector:
    """As the loop above does, but a target at a time."""
    for j in range(k):
        onward[j] = floats(TINY)
    change = floats(0)
    for target in range(k):
        for index in range(source_count(listed, target, k)):
            j = source_at(listed, target, index, k)
            onward[j] = fma(matrices[j * k + target], shares[target], onward[j])
            change = fma(plain[j], fma(matrices[(k + j) * k + target], shares[target], floats(TINY)), change)
    for j in range(k):
        plain[j] *= onward[j]
    return change


@jitted
def _step_back_in_full(tile: Pointer, matrix: Pointer, message: Pointer, work: Pointer, k: int) -> Vector:
    """The later step's probabilities are in LATER, and this one's go to FULL_TOTALS."""
    earlier = work + FULL_TOTALS * k
    flows = work + FLOWS * k
    for state in range(k):
        earlier[state] = floats(TINY)
    change = floats(TINY)
    listed = walks.sources_of(work, k)
    for target in range(k):
        total, changed, _ = messages.flows_in_full(tile, matrix, listed, message, flows, target, k)
        share = work[LATER * k + target] * _scaled_inverse(total)
        change = fma(changed, share, change)
        for index in range(source_count(listed, target, k)):
            state = source_at(listed, target, index, k)
            earlier[state] = fma(flows[state], share, earlier[state])
    return change


@inlined
def _scaled_inverse(total: Vector) -> Vector:
    return where(total > 0, floats(TOP) / total, 0)
