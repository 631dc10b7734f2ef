"""The forward-backward algorithm for a walk.

Only a window of messages is held. A longer walk saves the message before each window, and its backward pass filters
that window again.
"""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.layout import SMOOTHED
from gpuhmm.backends.smoothing.backward import smooth_window
from gpuhmm.backends.smoothing.forward import filter_window
from gpuhmm.backends.smoothing.messages import TILE_FIELDS
from gpuhmm.backends.smoothing.sources import FEW_STATES, make_list
from gpuhmm.backends.smoothing.walk import HIGHEST, OWN_FIELDS, message_at, sources_of, tile_of
from gpuhmm.device.intrinsics import Pointer, Vector, floats, inlined, jitted
from gpuhmm.device.intrinsics.pointers import as_double_vectors, as_vectors, stack_vectors
from gpuhmm.device.intrinsics.vectors import doubles, element
from gpuhmm.device.triangular import copy

OWN_VECTORS = FEW_STATES * OWN_FIELDS


@inlined
def take_walk(args: Arguments, walk: Record, work: Pointer) -> None:
    k = walk.k + 0
    window = args.window + 0
    windows = (walk.steps + window - 1) // window
    before = message_at(work, 0, k)
    saved = message_at(work, 1 + min(walk.steps + 0, window), k)
    make_list(tile_of(args, walk) + TILE_FIELDS * k, sources_of(work, k), k, args.slope_count == 0)
    for index in range(2 * k):
        before[index] = floats(0)
    log2_likelihood = doubles(0)
    for number in range(windows):
        copy(before + 2 * k * window * (number > 0), before, 2 * k)
        copy(before, saved + 2 * k * number, 2 * k)
        log2_likelihood += _take_window(args, walk, number * window, work, 0 * k)
    as_double_vectors(args.log2_likelihoods + walk.likelihoods)[0] = log2_likelihood
    for state in range(k):
        work[HIGHEST * k + state] = floats(0)
    for number in range(windows - 1 if args.conditioning == SMOOTHED else -1, -1, -1):
        if number < windows - 1:
            copy(saved + 2 * k * number, before, 2 * k)
            _take_window(args, walk, number * window, work, 0 * k)
        if not element(_take_window(args, walk, number * window, work, 1 + 0 * k), 0):
            break
    copy(work + HIGHEST * k, as_vectors(args.highest + walk.highest), k)


@jitted
def _take_window(args: Arguments, walk: Record, first: int, work: Pointer, backward: int) -> Vector:
    """The loops unroll for a constant number of states, and their vectors then stay in registers."""
    k = walk.k + 0
    own = stack_vectors(OWN_VECTORS)
    if k == 2:
        return _take(args, walk, first, work, own, 2 + 0 * k, backward)  # 0 * k keeps the constant an int64
    if k == 3:
        return _take(args, walk, first, work, own, 3 + 0 * k, backward)
    if k == 4:
        return _take(args, walk, first, work, own, 4 + 0 * k, backward)
    if k == 5:
        return _take(args, walk, first, work, own, 5 + 0 * k, backward)
    if k == FEW_STATES:
        return _take(args, walk, first, work, own, FEW_STATES + 0 * k, backward)
    return _take(args, walk, first, work, work, k, backward)


@inlined
def _take(args: Arguments, walk: Record, first: int, work: Pointer, own: Pointer, k: int, backward: int) -> Vector:
    """The forward pass returns the window's log2 likelihood, and the backward one 1 if it has still to go on."""
    if backward:
        return doubles(1 * smooth_window(args, walk, first, work, own, k))
    return filter_window(args, walk, first, work, own, k)
