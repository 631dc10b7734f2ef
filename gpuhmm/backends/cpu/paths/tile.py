"""Forward filtering and backward sampling for up to 16 lanes at once, a lane to each element of the vectors."""

import math
from typing import Any, NamedTuple

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.paths import messages as filtering
from gpuhmm.backends.cpu.paths.densities import BATCH, vectors_for
from gpuhmm.backends.cpu.paths.messages import NEAR_FLOOR, TOP_POWER
from gpuhmm.backends.cpu.random import unit_floats
from gpuhmm.backends.layout import FREE, MOST_DRIVEN
from gpuhmm.backends.purposes import PATH
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.backends.transitions.driven import driven_row
from gpuhmm.device.intrinsics import WIDTH, Pointer, Vector, floats, inlined, jitted, pointers, where
from gpuhmm.device.intrinsics.elementary import maximum, minimum
from gpuhmm.device.intrinsics.philox import philox
from gpuhmm.device.intrinsics.pointers import as_floats, stack_vectors
from gpuhmm.device.intrinsics.transposes import ramp, store_shorts, transpose
from gpuhmm.device.intrinsics.vectors import any_of, doubles, element, integers, largest, with_element
from gpuhmm.device.special import normal_density

TILE_STATES = 32  # above this, loading a tile's transition matrices costs more than its vectors save
SELECTED_STATES = 8  # up to here, selecting from every column is faster than fetching each lane's own
WINDOW = 128  # steps that are turned between the lanes' layout and the tile's at a time, within the first-level cache


class Tile(NamedTuple):
    members: Pointer  # to the lanes' numbers
    size: int
    capacity: int
    steps: int
    # The rest point to vectors.
    predicted: Pointer
    work: Pointer
    start: Pointer  # followed by `transitions`, as the start row is by the others
    transitions: Pointer  # [from, to]
    coefficients: Pointer
    window: Pointer
    levels: Pointer  # [step]: the slices; or where covariates drive the transitions, [step, from, to]
    messages: Pointer  # [step, state]


@inlined
def kept_transitions(slope_count: int, logit_count: int) -> int:
    """The vectors that a step keeps beside its messages."""
    return (logit_count // (slope_count + 1)) ** 2 if slope_count else 0


def scratch_floats(emission: Specialisation, capacity: int, steps: int) -> int:
    matrix = (capacity + 1) * vectors_for(capacity) * WIDTH
    fixed = matrix + capacity * emission.coefficient_count + WINDOW * (emission.feature_count + 2)
    return WIDTH * (fixed + steps * (capacity + max(kept_transitions(emission.slope_count, emission.logit_count), 1)))


@jitted
def sample_tile(args: Arguments, members: Pointer, size: int, scratch: Pointer) -> None:
    lengths, states = integers(0), integers(1)
    capacity = 0
    for index in range(size):
        lane = args.lanes[members[index]]
        lengths = with_element(lengths, index, lane.length)
        states = with_element(states, index, args.chains[lane.chain].k)
        capacity = max(capacity, (args.chains[lane.chain].k + 3) // 4 * 4)
    # The loops unroll for a constant capacity, and its messages then stay in registers. 0·size keeps it an int64.
    if capacity == 4:
        _sample(args, members, size, 4 + 0 * size, lengths, states, scratch)
    elif capacity == 8:
        _sample(args, members, size, 8 + 0 * size, lengths, states, scratch)
    else:
        _sample(args, members, size, capacity, lengths, states, scratch)


@inlined
def _sample(
    args: Arguments, members: Pointer, size: int, capacity: int, lengths: Vector, states: Vector, scratch: Pointer
) -> None:
    held = stack_vectors(TILE_STATES), stack_vectors(TILE_STATES)
    steps = int(element(largest(floats(lengths)), 0))
    tile = Tile(members, size, capacity, steps, *held, *_carve(args, capacity, steps, pointers.as_vectors(scratch)))
    _load_parameters(args, tile)
    log2_scale, weakest = _filter(args, tile, lengths)
    if tile.capacity > SELECTED_STATES and not args.slope_count:
        _load_columns(args, tile.members, tile.size, tile.capacity, tile.start)
    last_total = _sample_back(args, tile, lengths, states)
    for index in range(tile.size):
        lane = args.lanes[tile.members[index]]
        filtering.finish_lane(
            lane, element(log2_scale, index), element(last_total, index) * 1.0, element(weakest, index)
        )


@inlined
def _carve(args: Arguments, capacity: int, steps: int, start: Pointer) -> tuple[Any, Any, Any, Any, Any, Any]:
    coefficients = start + (capacity + 1) * vectors_for(capacity) * WIDTH
    window = coefficients + capacity * args.coefficient_count
    levels = window + WINDOW * args.feature_count
    return (
        start,
        start + capacity,
        coefficients,
        window,
        levels,
        levels + (steps * max(kept_transitions(args.slope_count, args.logit_count), 1) + 2 * WINDOW),
    )


@inlined
def _load_parameters(args: Arguments, tile: Tile) -> None:
    """Padded states can't be entered or left, and repeat state 0's density. Spare elements repeat the first lane."""
    count = args.coefficient_count
    for cell in range((tile.capacity + 1) * tile.capacity):
        tile.start[cell] = floats(0)
    for index in range(WIDTH):
        lane = args.lanes[tile.members[index if index < tile.size else 0]]
        chain = args.chains[lane.chain]
        rows, states, room = args.rows + chain.cells, chain.k, chain.room
        for row in range(states + 1):
            for k in range(states):
                as_floats(tile.start + (row * tile.capacity + k))[index] = rows[row * room + k]
        for k in range(states if lane.first_state != FREE else 0):
            as_floats(tile.start + k)[index] = k == lane.first_state
        for k in range(tile.capacity):
            source = args.coefficients + (chain.states + (k if k < states else 0)) * count
            for entry in range(count):
                as_floats(tile.coefficients + (k * count + entry))[index] = source[entry]


@jitted
def _load_columns(args: Arguments, members: Pointer, size: int, capacity: int, columns: Pointer) -> None:
    """[lane, to, from], with `from` across the vectors."""
    width = vectors_for(capacity) * WIDTH
    for vector in range(capacity * width):
        columns[vector] = floats(0)
    for index in range(size):
        chain, matrix = args.chains[args.lanes[members[index]].chain], as_floats(columns) + index * capacity * width
        for j in range(chain.k):
            for k in range(chain.k):
                matrix[k * width + j] = args.rows[chain.cells + (j + 1) * chain.room + k]


@jitted
def load_window(args: Arguments, members: Pointer, size: int, window: Pointer, levels: Pointer, first: int) -> None:
    """Past its end a lane's observations are missing, and its slices, but for the first, are the padding's."""
    width = args.feature_count
    starts = pointers.stack_longs(WIDTH)
    lefts = pointers.stack_longs(WIDTH)
    for index in range(WIDTH):
        lane = args.lanes[members[index if index < size else 0]]
        chain, left = args.chains[lane.chain], min(lane.length - first, 2 * WINDOW)
        starts[index] = (chain.values + lane.start + first) * width
        lefts[index] = left * width
        for step in range(0, WINDOW + WIDTH if args.sliced else 0, WIDTH):
            slices = args.slices + (chain.path + lane.start + first + step)
            levels[first + step + index] = _load_some(slices, left + 1 - step, 0.5)
    for entry in range(0, WINDOW * width, WIDTH):
        for index in range(WIDTH):
            window[entry + index] = _load_some(args.values + (starts[index] + entry), lefts[index] - entry, math.nan)
        transpose(window + entry)
    for step in range(0, WINDOW + WIDTH if args.sliced else 0, WIDTH):
        transpose(levels + (first + step))


@inlined
def _load_some(source: Pointer, count: int, filler: float) -> Vector:
    """This may read up to a vector past the end of an array, which the workspace allows for."""
    return where(ramp() < count, pointers.as_vectors(source)[0], filler) if count > 0 else floats(filler)


@inlined
def _filter(args: Arguments, tile: Tile, lengths: Vector) -> tuple[Vector, Vector]:
    log2_scale, power, weakest = doubles(0), integers(TOP_POWER), floats(math.inf)
    for k in range(tile.capacity):
        tile.predicted[k] = tile.start[k]
    for step in range(tile.steps):
        if step % WINDOW == 0:
            load_window(args, tile.members, tile.size, tile.window, tile.levels, step)
        if args.sliced and step == 0:
            for k in range(tile.capacity):
                tile.predicted[k] = filtering.carry(args, floats(0), floats(1), tile.predicted[k], tile.levels[0])
        messages = tile.messages + step * tile.capacity
        if not args.moments and step % BATCH == 0:  # the densities wait in the messages' places
            values, steps = tile.window + step % WINDOW * args.feature_count, min(BATCH, tile.steps - step)
            pointers.call(args.tile_densities, (args, tile.coefficients, tile.capacity, values, steps, messages))
        shift, top = floats(-math.inf), floats(1)
        if args.moments:  # the commonest family is worked out here, where it fills the filter's waits
            for k in range(tile.capacity):
                tile.work[k] = normal_density(tile.coefficients + 3 * k, tile.window[step % WINDOW])
                shift = maximum(tile.work[k], shift)
        else:
            for k in range(tile.capacity):
                tile.work[k] = messages[k]
                shift = maximum(messages[k], shift)
        for k in range(tile.capacity):
            message = filtering.next_message(tile.predicted[k], tile.work[k] - shift, power)
            tile.work[k] = messages[k] = message
            top = maximum(message, top)
        log2_scale += doubles(where(step < lengths, shift - floats(power), 0))
        weakest = where(step < lengths, minimum(top, weakest), weakest)
        power = filtering.rescaling_power(top)
        if args.slope_count:
            _drive(args, tile, step)
        _predict(args, tile, tile.work, tile.levels[step + 1])
    return log2_scale, weakest


@inlined
def _driven_states(args: Arguments) -> int:
    return args.logit_count // (args.slope_count + 1)


@inlined
def _drive(args: Arguments, tile: Tile, step: int) -> None:
    """Set the transitions out of a step, and keep them for the way back."""
    states, row = _driven_states(args), stack_vectors(MOST_DRIVEN)
    covariates = tile.window + ((step % WINDOW + 1) * args.feature_count - args.slope_count)
    for j in range(states):
        logits = tile.coefficients + ((j + 1) * args.coefficient_count - args.logit_count)
        driven_row(logits, covariates, row, states, args.slope_count)
        for k in range(states):
            tile.transitions[j * tile.capacity + k] = tile.levels[(step * states + j) * states + k] = row[k]


@inlined
def _predict(args: Arguments, tile: Tile, messages: Pointer, level: Vector) -> None:
    """Four states at a time, so that the sums stay in registers and hide each other's latency."""
    for k in range(0, tile.capacity, 4):
        first = second = third = fourth = floats(0)
        for j in range(tile.capacity):
            message, transitions = messages[j], tile.transitions + (j * tile.capacity + k)
            first = filtering.carry(args, first, message, transitions[0], level)
            second = filtering.carry(args, second, message, transitions[1], level)
            third = filtering.carry(args, third, message, transitions[2], level)
            fourth = filtering.carry(args, fourth, message, transitions[3], level)
        out = tile.predicted + k
        out[0], out[1], out[2], out[3] = first, second, third, fourth


@inlined
def _sample_back(args: Arguments, tile: Tile, lengths: Vector, states: Vector) -> Vector:
    key_low = key_high = blocks = sweeps = held = integers(0)
    shortest = tile.steps
    for index in range(tile.size):
        lane = args.lanes[tile.members[index]]
        key = args.chains[lane.chain].key
        key_low, key_high = with_element(key_low, index, key), with_element(key_high, index, key >> 32)
        blocks = with_element(blocks, index, lane.start // 4)
        sweeps = with_element(sweeps, index, args.chains[lane.chain].sweep)
        held, shortest = with_element(held, index, lane.next_state), min(shortest, lane.length)
    following = integers(0)
    last_total = floats(1)
    for first in range((tile.steps - 1) // WINDOW * WINDOW, -1, -WINDOW):
        stop = min(first + WINDOW, tile.steps)
        weakest = floats(math.inf)
        for block in range((stop - 1) // 4, first // 4 - 1, -1):
            words = philox(key_low, key_high, blocks + block, 0, sweeps, PATH << 24)
            if 4 * block + 4 < shortest:
                for offset in range(3, -1, -1):
                    _fetch_columns(args, tile, 4 * block + offset, following)
                    following, message, _ = _step_back(args, tile, 4 * block + offset, words[offset], states)
                    weakest = minimum(message, weakest)
                continue
            for step in range(min(4 * block + 3, tile.steps - 1), 4 * block - 1, -1):
                following = where(step + 1 < lengths, following, maximum(held, integers(0)))
                _fetch_columns(args, tile, step, following)
                for j in range(tile.capacity):  # a sequence's last step weighs its states alike
                    tile.work[j] = where((step + 1 < lengths) | (held > FREE), tile.work[j], where(j < states, 1, 0))
                following, message, total = _step_back(args, tile, step, words[step % 4], states)
                weakest = minimum(message, weakest)
                last_total = where(lengths == step + 1, total, last_total)
        for step in range(first, stop if any_of(weakest < NEAR_FLOOR) else 0):
            _check_floor(args, tile.members, tile.size, step, tile.messages[step * tile.capacity])
        store_window(args, tile.members, tile.size, tile.window, first)
    return last_total


@inlined
def _step_back(args: Arguments, tile: Tile, step: int, word: Vector, states: Vector) -> tuple[Vector, Vector, Vector]:
    """Returns the drawn states, their messages, which also replace the first state's, and the total weight."""
    messages = tile.messages + step * tile.capacity
    total = _cumulate(args, tile, messages, tile.levels[step + 1])
    drawn, message = _pick(tile, messages, unit_floats(word) * total)
    pointers.as_integer_vectors(tile.window)[step % WINDOW] = minimum(drawn, states - 1)
    messages[0] = message
    return drawn, message, total


@inlined
def _fetch_columns(args: Arguments, tile: Tile, step: int, following: Vector) -> None:
    """Each state's probability of moving to `following`."""
    if args.slope_count:
        states = _driven_states(args)
        for j in range(tile.capacity):
            tile.work[j] = floats(0)
            for k in range(states if j < states else 0):
                tile.work[j] = where(following == k, tile.levels[(step * states + j) * states + k], tile.work[j])
        return
    if tile.capacity <= SELECTED_STATES:
        for j in range(tile.capacity):
            row = tile.transitions + j * tile.capacity
            low = _select(row, following)
            tile.work[j] = where((following & 4) == 0, low, _select(row + 4, following)) if tile.capacity > 4 else low
        return
    groups = vectors_for(tile.capacity)
    for group in range(groups):
        for index in range(WIDTH):
            column = index * tile.capacity + element(following, index)
            tile.work[group * WIDTH + index] = tile.start[column * groups + group]
        transpose(tile.work + group * WIDTH)


@inlined
def _select(four: Pointer, index: Vector) -> Vector:
    """By the two low bits, as a tree: the next step waits on this."""
    even = (index & 1) == 0
    return where((index & 2) == 0, where(even, four[0], four[1]), where(even, four[2], four[3]))


@inlined
def _cumulate(args: Arguments, tile: Tile, messages: Pointer, level: Vector) -> Vector:
    """Running sums of the predecessors' weights, within fours and then across them, as on every other route."""
    total = floats(0)
    for j in range(0, tile.capacity, 4):
        first = _weight(args, messages[j], tile.work[j], level)
        second = first + _weight(args, messages[j + 1], tile.work[j + 1], level)
        third = second + _weight(args, messages[j + 2], tile.work[j + 2], level)
        fourth = third + _weight(args, messages[j + 3], tile.work[j + 3], level)
        out = tile.work + j
        if j:
            first, second, third, fourth = total + first, total + second, total + third, total + fourth
        out[0], out[1], out[2], out[3] = first, second, third, fourth
        total = fourth
    return total


@inlined
def _weight(args: Arguments, message: Vector, probability: Vector, level: Vector) -> Vector:
    return filtering.carry(args, floats(0), message, probability, level) if args.sliced else message * probability


@inlined
def _pick(tile: Tile, messages: Pointer, target: Vector) -> tuple[Vector, Vector]:
    """Within each four as a tree, since the next step waits on this."""
    picked = integers(0)
    message = messages[0]
    for j in range(0, tile.capacity, 4):
        first, second, third = tile.work[j] <= target, tile.work[j + 1] <= target, tile.work[j + 2] <= target
        own = where(second, where(third, integers(j + 3), j + 2), where(first, integers(j + 1), j))
        own_message = where(
            second, where(third, messages[j + 3], messages[j + 2]), where(first, messages[j + 1], messages[j])
        )
        picked = where(tile.work[j - 1] <= target, own, picked) if j else own
        message = where(tile.work[j - 1] <= target, own_message, message) if j else own_message
    return picked, message


@jitted
def _check_floor(args: Arguments, members: Pointer, size: int, step: int, messages: Vector) -> None:
    for index in range(size if any_of(messages < NEAR_FLOOR) else 0):
        lane, message = args.lanes[members[index]], element(messages, index)
        near = step < lane.length and message < NEAR_FLOOR
        if near and filtering.is_phantom(args, args.chains[lane.chain], lane.start + step, message):
            lane.redo = 1


@jitted
def store_window(args: Arguments, members: Pointer, size: int, window: Pointer, first: int) -> None:
    for step in range(0, WINDOW, WIDTH):
        transpose(window + step)
    for index in range(size):
        lane = args.lanes[members[index]]
        path, left = args.paths + (args.chains[lane.chain].path + lane.start + first), lane.length - first
        for step in range(0, min(WINDOW, left), WIDTH):
            drawn = pointers.as_integer_vectors(window) + (step + index)
            if step + WIDTH <= left:
                store_shorts(path + step, drawn[0])
            else:
                for offset in range(left - step):
                    path[step + offset] = pointers.as_integers(drawn)[offset]
