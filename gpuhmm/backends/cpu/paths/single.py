"""Forward filtering and backward sampling for one lane, with its states across the vectors.

This serves many states, and lanes too few to fill a tile. It gives the same bits as `tile.py`.
"""

import math

import numpy as np

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.paths.densities import BATCH, densities_at, pack_states, vectors_for
from gpuhmm.backends.cpu.paths.messages import (
    NEAR_FLOOR,
    TOP_POWER,
    carry,
    finish_lane,
    is_phantom,
    next_message,
    rescaling_power,
)
from gpuhmm.backends.cpu.random import stream_of, unit_floats
from gpuhmm.backends.layout import FREE, MOST_DRIVEN, SPARE_STATES
from gpuhmm.backends.purposes import PATH
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.backends.transitions.driven import driven_row
from gpuhmm.device.intrinsics import WIDTH, Pointer, floats, inlined, jitted, where, words
from gpuhmm.device.intrinsics.elementary import maximum
from gpuhmm.device.intrinsics.pointers import as_floats, as_vectors, stack_vectors
from gpuhmm.device.intrinsics.transposes import ramp
from gpuhmm.device.intrinsics.vectors import element, integers, largest


def scratch_floats(emission: Specialisation, capacity: int, steps: int) -> int:
    """Enough for the other operations too, the largest of which lists a term for each cell."""
    padded = vectors_for(capacity + SPARE_STATES) * WIDTH
    return (padded + 2) * (8 * padded + emission.coefficient_count + 80 + BATCH) + steps * capacity


@jitted
def sample_single(args: Arguments, lane: Record, scratch: Pointer) -> None:
    chain = args.chains[lane.chain]
    padded = vectors_for(chain.k) * WIDTH
    work = pack_states(args, chain, scratch)
    matrix = work + BATCH * padded
    messages = matrix + (padded + 1) * padded
    log2_scale, weakest = _filter(args, lane, scratch, work, matrix, messages)
    finish_lane(lane, log2_scale, _sample_back(args, lane, scratch, work, matrix, messages), weakest)


@jitted
def _drive(args: Arguments, lane: Record, packed: Pointer, step: int, columns: Pointer) -> None:
    """The transitions out of a step, as [to, from]. Such a model's states fit in one vector."""
    chain, logits = args.chains[lane.chain], as_vectors(packed) + (args.coefficient_count - args.logit_count)
    covariates = args.values + ((chain.values + lane.start + step + 1) * args.feature_count - args.slope_count)
    driven_row(logits, covariates, columns, chain.k, args.slope_count)
    for k in range(chain.k):
        columns[k] = where(ramp() < chain.k, columns[k], 0)


@inlined
def _filter(
    args: Arguments, lane: Record, packed: Pointer, batch: Pointer, matrix: Pointer, messages: Pointer
) -> tuple[float, float]:
    chain = args.chains[lane.chain]
    states, groups = chain.k, vectors_for(chain.k)
    predicted, transitions = as_vectors(matrix), as_vectors(matrix) + groups
    slices = args.slices + (chain.path + lane.start)
    for row in range(states + 1):
        for k in range(groups * WIDTH):
            matrix[row * groups * WIDTH + k] = args.rows[chain.cells + row * chain.room + k] if k < states else 0
    for k in range(states if lane.first_state != FREE else 0):
        matrix[k] = k == lane.first_state
    if args.sliced:
        for group in range(groups):
            predicted[group] = carry(args, floats(0), floats(1), predicted[group], floats(slices[0]))
    columns = stack_vectors(MOST_DRIVEN)
    log2_scale, power, weakest = 0.0, integers(TOP_POWER), np.float32(math.inf)
    for step in range(lane.length):
        densities, shift = as_vectors(densities_at(args, lane, packed, groups, step, batch)), floats(-math.inf)
        for group in range(groups):
            shift = maximum(densities[group], shift)
        shift = largest(shift)
        current, top = messages + step * states, floats(1)
        for group in range(groups):  # the next step's messages overwrite the padding
            message = next_message(predicted[group], densities[group] - shift, power)
            as_vectors(current)[group] = message
            top = maximum(message, top)
        top = largest(top)
        log2_scale += element(shift - floats(power), 0)
        weakest, power = min(weakest, element(top, 0)), rescaling_power(top)
        level = floats(slices[step + 1] if args.sliced else 0)
        if args.slope_count:
            _drive(args, lane, packed, step, columns)
            for j in range(states):
                for k in range(states):
                    as_floats(transitions + j)[k] = as_floats(columns + k)[j]
        for group in range(0, groups, 2):  # two sums hide each other's latency
            other = min(group + 1, groups - 1)
            first = second = floats(0)
            for j in range(states):
                first = carry(args, first, floats(current[j]), transitions[j * groups + group], level)
                second = carry(args, second, floats(current[j]), transitions[j * groups + other], level)
            predicted[group], predicted[other] = first, second
    return log2_scale, weakest  # type: ignore[return-value]


@inlined
def _sample_back(
    args: Arguments, lane: Record, packed: Pointer, sums: Pointer, columns: Pointer, messages: Pointer
) -> float:
    chain = args.chains[lane.chain]
    states, groups = chain.k, vectors_for(chain.k)
    path, slices = args.paths + (chain.path + lane.start), args.slices + (chain.path + lane.start)
    for k in range(states + 1):  # the extra column, of ones, follows a sequence's last step
        for j in range(groups * WIDTH):
            inside = j < states and k < states
            columns[k * groups * WIDTH + j] = (
                args.rows[chain.cells + (j + 1) * chain.room + k] if inside else j < states
            )
    stream = stream_of(args, chain, PATH)
    following, last_total = states if lane.next_state == FREE else lane.next_state, 0.0
    for block in range((lane.length - 1) // 4, -1, -1):
        random = words(stream, lane.start // 4 + block, 0, 0)
        for step in range(min(4 * block + 3, lane.length - 1), 4 * block - 1, -1):
            if args.slope_count:
                _drive(args, lane, packed, step, as_vectors(columns))
            current, column = messages + step * states, as_vectors(columns) + following * groups
            for group in range(groups):
                level = floats(slices[step + 1] if args.sliced else 0)
                as_vectors(sums)[group] = carry(args, floats(0), as_vectors(current)[group], column[group], level)
            total = cumulate(as_floats(sums), states)
            last_total = total if step == lane.length - 1 else last_total
            following = pick(sums, states, element(unit_floats(integers(random[step % 4])), 0) * total)
            path[step] = following
            if current[following] < NEAR_FLOOR and is_phantom(args, chain, lane.start + step, current[following]):
                lane.redo = 1
    return last_total


@inlined
def cumulate(weights: Pointer, states: int) -> float:
    """Turn weights, padded with zeros, into running sums: within fours and then across them."""
    total = np.float32(0)
    for j in range(0, states, 4):
        out = weights + j
        first = out[0]
        second = first + out[1]
        third = second + out[2]
        fourth = third + out[3]
        out[0], out[1], out[2], out[3] = total + first, total + second, total + third, total + fourth
        total += fourth
    return total  # type: ignore[return-value]  # a float32


@inlined
def pick(sums: Pointer, states: int, target: float) -> int:
    picked = 0
    for j in range(states - 1):
        picked += sums[j] <= target
    return picked
