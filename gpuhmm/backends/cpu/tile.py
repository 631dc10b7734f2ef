"""Forward filtering and backward sampling for up to 16 lanes at once, a lane to each element of the vectors."""

import math
from typing import Any, NamedTuple

from gpuhmm.backends.cpu import family
from gpuhmm.backends.cpu.compiler import inlined, jitted
from gpuhmm.backends.cpu.elementary import maximum, minimum
from gpuhmm.backends.cpu.messages import (
    NEAR_FLOOR,
    TOP_POWER,
    carry,
    finish_lane,
    is_phantom,
    next_message,
    rescaling_power,
)
from gpuhmm.backends.cpu.pointers import (
    Pointer,
    State,
    as_floats,
    as_integer_vectors,
    as_integers,
    as_vectors,
    stack_vectors,
)
from gpuhmm.backends.cpu.random import PATH, philox, unit_floats
from gpuhmm.backends.cpu.transposes import ramp, store_shorts, transpose
from gpuhmm.backends.cpu.vectors import (
    WIDTH,
    Vector,
    any_of,
    doubles,
    element,
    floats,
    integers,
    largest,
    where,
    with_element,
)
from gpuhmm.backends.layout import FREE, Specialisation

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
    start: Pointer  # followed by `moves`, as the start row is by the others
    moves: Pointer  # [from, to]
    coefficients: Pointer
    window: Pointer
    levels: Pointer
    messages: Pointer  # [step, state]


def scratch_floats(emission: Specialisation, capacity: int, steps: int) -> int:
    matrix = (capacity + 1) * family.vectors_for(capacity) * WIDTH
    fixed = matrix + capacity * emission.coefficient_count + WINDOW * (emission.feature_count + 2)
    return WIDTH * (fixed + steps * (capacity + 1))


@jitted
def sample_tile(state: State, members: Pointer, size: int, scratch: Pointer) -> None:
    lengths, states = integers(0), integers(1)
    capacity = 0
    for index in range(size):
        lane = state.lanes[members[index]]
        lengths = with_element(lengths, index, lane.length)
        states = with_element(states, index, state.chains[lane.chain].k)
        capacity = max(capacity, (state.chains[lane.chain].k + 3) // 4 * 4)
    # The loops unroll for a constant capacity, and its messages then stay in registers. 0·size keeps it an int64.
    if capacity == 4:
        _sample(state, members, size, 4 + 0 * size, lengths, states, scratch)
    elif capacity == 8:
        _sample(state, members, size, 8 + 0 * size, lengths, states, scratch)
    else:
        _sample(state, members, size, capacity, lengths, states, scratch)


@inlined
def _sample(
    state: State, members: Pointer, size: int, capacity: int, lengths: Vector, states: Vector, scratch: Pointer
) -> None:
    held = stack_vectors(TILE_STATES), stack_vectors(TILE_STATES)
    steps = int(element(largest(floats(lengths)), 0))
    tile = Tile(members, size, capacity, steps, *held, *_carve(state, capacity, steps, as_vectors(scratch)))
    _load_parameters(state, tile)
    log2_scale, weakest = _filter(state, tile, lengths)
    if tile.capacity > SELECTED_STATES:
        _load_columns(state, tile.members, tile.size, tile.capacity, tile.start)
    last_total = _sample_back(state, tile, lengths, states)
    for index in range(tile.size):
        lane = state.lanes[tile.members[index]]
        finish_lane(lane, element(log2_scale, index), element(last_total, index) * 1.0, element(weakest, index))


@inlined
def _carve(state: State, capacity: int, steps: int, start: Pointer) -> tuple[Any, Any, Any, Any, Any, Any]:
    coefficients = start + (capacity + 1) * family.vectors_for(capacity) * WIDTH
    window = coefficients + capacity * state.coefficient_count
    levels = window + WINDOW * state.feature_count
    return start, start + capacity, coefficients, window, levels, levels + (steps + 2 * WINDOW)


@inlined
def _load_parameters(state: State, tile: Tile) -> None:
    """Padded states can't be entered or left, and repeat state 0's density. Spare elements repeat the first lane."""
    count = state.coefficient_count
    for cell in range((tile.capacity + 1) * tile.capacity):
        tile.start[cell] = floats(0)
    for index in range(WIDTH):
        lane = state.lanes[tile.members[index if index < tile.size else 0]]
        chain = state.chains[lane.chain]
        rows, states, room = state.rows + chain.cells, chain.k, chain.room
        for row in range(states + 1):
            for k in range(states):
                as_floats(tile.start + (row * tile.capacity + k))[index] = rows[row * room + k]
        for k in range(states if lane.first_state != FREE else 0):
            as_floats(tile.start + k)[index] = k == lane.first_state
        for k in range(tile.capacity):
            source = state.coefficients + (chain.states + (k if k < states else 0)) * count
            for entry in range(count):
                as_floats(tile.coefficients + (k * count + entry))[index] = source[entry]


@jitted
def _load_columns(state: State, members: Pointer, size: int, capacity: int, columns: Pointer) -> None:
    """[lane, to, from], with `from` across the vectors."""
    width = family.vectors_for(capacity) * WIDTH
    for vector in range(capacity * width):
        columns[vector] = floats(0)
    for index in range(size):
        chain, own = state.chains[state.lanes[members[index]].chain], as_floats(columns) + index * capacity * width
        for j in range(chain.k):
            for k in range(chain.k):
                own[k * width + j] = state.rows[chain.cells + (j + 1) * chain.room + k]


@jitted
def _load_window(state: State, members: Pointer, size: int, window: Pointer, levels: Pointer, first: int) -> None:
    """Past its end a lane's observations are missing, and its slices, but for the first, are the padding's."""
    width = state.feature_count
    for index in range(WIDTH):
        lane = state.lanes[members[index if index < size else 0]]
        chain, left = state.chains[lane.chain], min(lane.length - first, 2 * WINDOW)
        values = state.values + (chain.values + lane.start + first) * width
        for entry in range(0, WINDOW * width, WIDTH):
            window[entry + index] = _load_some(values + entry, left * width - entry, math.nan)
        for step in range(0, WINDOW + WIDTH if state.sliced else 0, WIDTH):
            slices = state.slices + (chain.path + lane.start + first + step)
            levels[first + step + index] = _load_some(slices, left + 1 - step, 0.5)
    for entry in range(0, WINDOW * width, WIDTH):
        transpose(window + entry)
    for step in range(0, WINDOW + WIDTH if state.sliced else 0, WIDTH):
        transpose(levels + (first + step))


@inlined
def _load_some(source: Pointer, count: int, filler: float) -> Vector:
    """This may read up to a vector past the end of an array, which the workspace allows for."""
    return where(ramp() < count, as_vectors(source)[0], filler) if count > 0 else floats(filler)


@inlined
def _filter(state: State, tile: Tile, lengths: Vector) -> tuple[Vector, Vector]:
    log2_scale, power, weakest = doubles(0), integers(TOP_POWER), floats(math.inf)
    for k in range(tile.capacity):
        tile.predicted[k] = tile.start[k]
    for step in range(tile.steps):
        if step % WINDOW == 0:
            _load_window(state, tile.members, tile.size, tile.window, tile.levels, step)
        if state.sliced and step == 0:
            for k in range(tile.capacity):
                tile.predicted[k] = carry(state, floats(0), floats(1), tile.predicted[k], tile.levels[0])
        observation = tile.window + step % WINDOW * state.feature_count
        messages = tile.messages + step * tile.capacity
        shift, top = floats(-math.inf), floats(1)
        for k in range(tile.capacity):
            density = family.log_density(state, tile.coefficients + k * state.coefficient_count, observation)
            tile.work[k] = density
            shift = maximum(density, shift)
        for k in range(tile.capacity):
            message = next_message(tile.predicted[k], tile.work[k] - shift, power)
            tile.work[k] = messages[k] = message
            top = maximum(message, top)
        log2_scale += doubles(where(step < lengths, shift - floats(power), 0))
        weakest = where(step < lengths, minimum(top, weakest), weakest)
        power = rescaling_power(top)
        _predict(state, tile, tile.work, tile.levels[step + 1])
    return log2_scale, weakest


@inlined
def _predict(state: State, tile: Tile, messages: Pointer, level: Vector) -> None:
    """Four states at a time, so that the sums stay in registers and hide each other's latency."""
    for k in range(0, tile.capacity, 4):
        first = second = third = fourth = floats(0)
        for j in range(tile.capacity):
            message, moves = messages[j], tile.moves + (j * tile.capacity + k)
            first = carry(state, first, message, moves[0], level)
            second = carry(state, second, message, moves[1], level)
            third = carry(state, third, message, moves[2], level)
            fourth = carry(state, fourth, message, moves[3], level)
        out = tile.predicted + k
        out[0], out[1], out[2], out[3] = first, second, third, fourth


@inlined
def _sample_back(state: State, tile: Tile, lengths: Vector, states: Vector) -> Vector:
    key_low = key_high = blocks = sweeps = held = integers(0)
    shortest = tile.steps
    for index in range(tile.size):
        lane = state.lanes[tile.members[index]]
        key = state.chains[lane.chain].key
        key_low, key_high = with_element(key_low, index, key), with_element(key_high, index, key >> 32)
        blocks = with_element(blocks, index, lane.start // 4)
        sweeps = with_element(sweeps, index, state.chains[lane.chain].sweep)
        held, shortest = with_element(held, index, lane.next_state), min(shortest, lane.length)
    following, last_total = integers(0), floats(1)
    for block in range((tile.steps - 1) // 4, -1, -1):
        words = philox(key_low, key_high, blocks + block, 0, sweeps, PATH << 24)
        for step in range(min(4 * block + 3, tile.steps - 1), 4 * block - 1, -1):
            messages = tile.messages + step * tile.capacity
            if step + 1 >= shortest:
                following = where(step + 1 < lengths, following, maximum(held, integers(0)))
            _fetch_columns(tile, following)
            if step + 1 >= shortest:  # a sequence's last step has no following state, and weighs its states alike
                for j in range(tile.capacity):
                    tile.work[j] = where((step + 1 < lengths) | (held > FREE), tile.work[j], where(j < states, 1, 0))
            total = _cumulate(state, tile, messages, tile.levels[step + 1])
            last_total = where(lengths == step + 1, total, last_total)
            following, message = _pick(tile, messages, unit_floats(words[step % 4]) * total)
            as_integer_vectors(tile.window)[step % WINDOW] = minimum(following, states - 1)
            if any_of((message < NEAR_FLOOR) & (step < lengths)):
                _check_floor(state, tile.members, tile.size, step, message)
        if 4 * block % WINDOW == 0:
            _store_window(state, tile.members, tile.size, tile.window, 4 * block)
    return last_total


@inlined
def _fetch_columns(tile: Tile, following: Vector) -> None:
    """Each state's probability of moving to `following`."""
    if tile.capacity <= SELECTED_STATES:
        for j in range(tile.capacity):
            row = tile.moves + j * tile.capacity
            low = _select(row, following)
            tile.work[j] = where((following & 4) == 0, low, _select(row + 4, following)) if tile.capacity > 4 else low
        return
    groups = family.vectors_for(tile.capacity)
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
def _cumulate(state: State, tile: Tile, messages: Pointer, level: Vector) -> Vector:
    """Running sums of the predecessors' weights, within fours and then across them, as on every other route."""
    total = floats(0)
    for j in range(0, tile.capacity, 4):
        first = _weight(state, messages[j], tile.work[j], level)
        second = first + _weight(state, messages[j + 1], tile.work[j + 1], level)
        third = second + _weight(state, messages[j + 2], tile.work[j + 2], level)
        fourth = third + _weight(state, messages[j + 3], tile.work[j + 3], level)
        out = tile.work + j
        if j:
            first, second, third, fourth = total + first, total + second, total + third, total + fourth
        out[0], out[1], out[2], out[3] = first, second, third, fourth
        total = fourth
    return total


@inlined
def _weight(state: State, message: Vector, probability: Vector, level: Vector) -> Vector:
    return carry(state, floats(0), message, probability, level) if state.sliced else message * probability


@inlined
def _pick(tile: Tile, messages: Pointer, target: Vector) -> tuple[Vector, Vector]:
    picked, message = integers(0), messages[0]
    for j in range(1, tile.capacity):
        passed = tile.work[j - 1] <= target
        picked, message = where(passed, j, picked), where(passed, messages[j], message)
    return picked, message


@jitted
def _check_floor(state: State, members: Pointer, size: int, step: int, messages: Vector) -> None:
    for index in range(size):
        lane, message = state.lanes[members[index]], element(messages, index)
        near = step < lane.length and message < NEAR_FLOOR
        if near and is_phantom(state, state.chains[lane.chain], lane.start + step, message):
            lane.redo = 1


@jitted
def _store_window(state: State, members: Pointer, size: int, window: Pointer, first: int) -> None:
    for step in range(0, WINDOW, WIDTH):
        transpose(window + step)
    for index in range(size):
        lane = state.lanes[members[index]]
        path, left = state.paths + (state.chains[lane.chain].path + lane.start + first), lane.length - first
        for step in range(0, min(WINDOW, left), WIDTH):
            drawn = as_integer_vectors(window) + (step + index)
            if step + WIDTH <= left:
                store_shorts(path + step, drawn[0])
            else:
                for offset in range(left - step):
                    path[step + offset] = as_integers(drawn)[offset]
