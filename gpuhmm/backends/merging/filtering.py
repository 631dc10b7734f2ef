"""Forward filtering and backward sampling for one draw, a chunk of steps at a time.

The filter runs on from chunk to chunk, but a backward pass sees only its own chunk. Where states overlap, that may add
a switch at a chunk's end.

Each message is scaled by the sum of the one before, which is found beside its prediction. The floors keep float32 clear
of subnormal numbers. They touch only the labels of regimes, and no posterior.
"""

import math
from typing import Any

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.paths.densities import state_densities
from gpuhmm.backends.merging.work import FIGURES, MODEL_ROWS, MODULUS, RESULT_ROWS, Vectors, next_key
from gpuhmm.device.intrinsics import WIDTH, Pointer, Vector, floats, fma, inlined, jitted
from gpuhmm.device.intrinsics.elementary import exp2, maximum
from gpuhmm.device.intrinsics.pointers import as_floats, row_of
from gpuhmm.device.intrinsics.vectors import element, largest, sum_of
from gpuhmm.device.triangular import copy

LEAST_TRANSITION = 1e-8
LEAST_LOG2_DENSITY = -40  # below the step's highest


@jitted
def find_densities(args: Arguments, merge: Record, vectors: Vectors, first: int, steps: int) -> None:
    """Each step's are relative to its highest."""
    coefficients = args.draw_tiles + (merge.model + merge.k * (MODEL_ROWS + merge.k))
    values = row_of(args.values, merge.row + first, args.feature_count)
    state_densities(args, coefficients, merge.k + 0, values, steps, vectors.packed, vectors.densities)
    for step in range(steps):
        densities = vectors.densities + step * vectors.width
        top = floats(-math.inf)
        for part in range(vectors.width):
            top = maximum(densities[part], top)
        for part in range(vectors.width):
            densities[part] = exp2(maximum(densities[part] - largest(top), floats(LEAST_LOG2_DENSITY)))


@inlined
def _product(weights: Pointer, matrix: Pointer, k: int, width: int) -> Vector:
    total = floats(0)
    for row in range(k):
        total = fma(as_floats(weights)[row], matrix[row * width], total)
    return total


@inlined
def dot(left: Pointer, right: Pointer, width: int) -> float:
    total = floats(0)
    for part in range(width):
        total = fma(left[part], right[part], total)
    return 1.0 * sum_of(total)


@inlined
def _total(row: Pointer, k: int) -> Vector:
    total = floats(as_floats(row)[0])
    for state in range(1, k):
        total += as_floats(row)[state]
    return total


@jitted
def run_filter(args: Arguments, merge: Record, vectors: Vectors, first: int, steps: int) -> float:
    """Under the rows as they stand. Returns the chunk's log-likelihood, less a constant."""
    if merge.k <= WIDTH:  # the loops over a constant width vanish
        return _filter(args, merge, vectors, first, steps, 1 + 0 * steps)
    return _filter(args, merge, vectors, first, steps, vectors.width)


@inlined
def _filter(args: Arguments, merge: Record, vectors: Vectors, first: int, steps: int, width: int) -> float:
    k = merge.k + 0
    marks = args.marks + (merge.row + first)
    log_likelihood = 0.0
    likelihood = 1.0
    mass = _total(vectors.messages, k)
    for step in range(steps):
        before = vectors.messages + step * width
        densities = vectors.densities + step * width
        starts = marks[step].starts
        for part in range(width):
            if starts:
                before[width + part] = vectors.rows[part] * densities[part]
            else:
                predicted = _product(before, vectors.rows + (width + part), k, width)
                before[width + part] = predicted * (densities[part] / mass)
        mass = _total(before + width, k)
        likelihood *= element(mass, 0)
        if likelihood < 1e-200:
            log_likelihood += math.log(likelihood)
            likelihood = 1.0
    copy(vectors.messages + steps * width, vectors.messages, width)
    return log_likelihood + math.log(likelihood)


@jitted
def smooth_probes(args: Arguments, merge: Record, vectors: Vectors, first: int, steps: int) -> None:
    """Write the states' smoothed probabilities at the chunk's probes."""
    if merge.k <= WIDTH:
        _smooth(args, merge, vectors, first, steps, 1 + 0 * steps)
    else:
        _smooth(args, merge, vectors, first, steps, vectors.width)


@inlined
def _smooth(args: Arguments, merge: Record, vectors: Vectors, first: int, steps: int, width: int) -> None:
    k = merge.k + 0
    marks = args.marks + (merge.row + first)
    later = vectors.spare  # the likelihood of the later steps, given this one's state
    ahead = vectors.spare + width
    for step in range(steps - 1, -1, -1):
        if step == steps - 1 or marks[step + 1].starts:
            for part in range(width):
                later[part] = floats(1)
        else:
            for part in range(width):
                ahead[part] = vectors.densities[(step + 1) * width + part] * later[part]
            for part in range(width):
                later[part] = _product(ahead, vectors.columns + part, k, width) / _total(ahead, k)
        if marks[step].slot >= 0:
            message = vectors.messages + (step + 1) * width
            probe = args.by_draw + (merge.by_draw + FIGURES + k * (RESULT_ROWS + marks[step].slot))
            scale = 1 / dot(message, later, width)
            for state in range(k):
                probe[state] = as_floats(message)[state] * as_floats(later)[state] * scale


@jitted
def sample_back(
    args: Arguments, merge: Record, vectors: Vectors, first: int, steps: int, path: Pointer, key: Any
) -> Any:
    """Draw the chunk's path. Returns the last random key."""
    k = merge.k + 0
    width = vectors.width
    marks = args.marks + (merge.row + first)
    for part in range(width):
        vectors.spare[part] = floats(1)
    state = 0 * width
    for step in range(steps - 1, -1, -1):
        message = vectors.messages + (step + 1) * width
        weights = vectors.spare if step == steps - 1 or marks[step + 1].starts else vectors.columns + state * width
        key = next_key(key)
        state = _choose(message, weights, state, k, dot(message, weights, width) * (key * (1 / MODULUS)))
        path[step] = state
    return key


@inlined
def _choose(message: Pointer, weights: Pointer, usual: int, k: int, level: float) -> int:
    """The state at this level of the products' running total. The usual state comes first, which is quickest."""
    state = usual
    level -= as_floats(message)[state] * as_floats(weights)[state]
    for other in range(k if level > 0 else 0):
        if other != usual and level > 0:
            level -= as_floats(message)[other] * as_floats(weights)[other]
            state = other
    return state
