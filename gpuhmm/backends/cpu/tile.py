"""Forward filtering and backward sampling for up to 16 lanes at once, a lane to each element of the vectors."""

import math
from typing import NamedTuple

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
from gpuhmm.backends.cpu.pointers import Pointer, State, as_floats, as_integer_vectors, as_integers, as_vectors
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
    where,
    with_element,
)
from gpuhmm.backends.layout import Specialisation

WINDOW = 64  # steps that are turned between the lanes' layout and the tile's at a time, within the first-level cache


class Tile(NamedTuple):
    members: Pointer  # to the lanes' numbers
    size: int
    capacity: int
    steps: int
    # The rest point to vectors.
    predicted: Pointer  # followed by `moves`, as the start row is by the others
    moves: Pointer  # [from, to]
    work: Pointer
    coefficients: Pointer
    window: Pointer
    levels: Pointer
    messages: Pointer  # [step, state]


def scratch_floats(emission: Specialisation, capacity: int, steps: int) -> int:
    fixed = capacity * (capacity + emission.coefficient_count + 2) + WINDOW * (emission.feature_count + 2)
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
    tile = _carve(state, members, size, capacity, as_vectors(scratch))
    _load_parameters(state, tile)
    log2_scale, weakest = _filter(state, tile, lengths)
    last_total = _sample_back(state, tile, lengths, states)
    for index in range(size):
        lane = state.lanes[members[index]]
        finish_lane(lane, element(log2_scale, index), element(last_total, index) * 1.0, element(weakest, index))


@inlined
def _carve(state: State, members: Pointer, size: int, capacity: int, predicted: Pointer) -> Tile:
    steps = state.lanes[members[0]].length + 0
    moves = predicted + capacity
    work = moves + capacity * capacity
    coefficients = work + capacity
    window = coefficients + capacity * state.coefficient_count
    levels = window + WINDOW * state.feature_count
    return Tile(
        members,
        size,
        capacity,
        steps,
        predicted,
        moves,
        work,
        coefficients,
        window,
        levels,
        levels + (steps + 2 * WINDOW),
    )


@inlined
def _load_parameters(state: State, tile: Tile) -> None:
    """Padded states can't be entered or left, and repeat state 0's density. Spare elements repeat the first lane."""
    count = state.coefficient_count
    for cell in range((tile.capacity + 1) * tile.capacity):
        tile.predicted[cell] = floats(0)
    for index in range(WIDTH):
        chain = state.chains[state.lanes[tile.members[index if index < tile.size else 0]].chain]
        rows, states, room = state.rows + chain.cells, chain.k, chain.room
        for row in range(states + 1):
            for k in range(states):
                as_floats(tile.predicted + (row * tile.capacity + k))[index] = rows[row * room + k]
        for k in range(tile.capacity):
            source = state.coefficients + (chain.states + (k if k < states else 0)) * count
            for entry in range(count):
                as_floats(tile.coefficients + (k * count + entry))[index] = source[entry]


@inlined
def _load_window(state: State, tile: Tile, first: int) -> None:
    """Past its end a lane's observations are missing, and its slices are the padding's."""
    width = state.feature_count
    for index in range(WIDTH):
        lane = state.lanes[tile.members[index if index < tile.size else 0]]
        chain, left = state.chains[lane.chain], min(lane.length - first, 2 * WINDOW)
        values = state.values + (chain.values + lane.start + first) * width
        for entry in range(0, WINDOW * width, WIDTH):
            tile.window[entry + index] = _load_some(values + entry, left * width - entry, math.nan)
        for step in range(0, WINDOW + WIDTH if state.sliced else 0, WIDTH):
            slices = state.slices + (chain.path + lane.start + first + step)
            tile.levels[first + step + index] = _load_some(slices, left - step, 0.5)
    for entry in range(0, WINDOW * width, WIDTH):
        transpose(tile.window + entry)
    for step in range(0, WINDOW + WIDTH if state.sliced else 0, WIDTH):
        transpose(tile.levels + (first + step))


@inlined
def _load_some(source: Pointer, count: int, filler: float) -> Vector:
    """This may read up to a vector past the end of an array, which the workspace allows for."""
    return where(ramp() < count, as_vectors(source)[0], filler) if count > 0 else floats(filler)


@inlined
def _filter(state: State, tile: Tile, lengths: Vector) -> tuple[Vector, Vector]:
    log2_scale, power, weakest = doubles(0), integers(TOP_POWER), floats(math.inf)
    for step in range(tile.steps):
        if step % WINDOW == 0:
            _load_window(state, tile, step)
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
            messages[k] = message
            top = maximum(message, top)
        log2_scale += doubles(where(step < lengths, shift - floats(power), 0))
        weakest = where(step < lengths, minimum(top, weakest), weakest)
        power = rescaling_power(top)
        _predict(state, tile, messages, tile.levels[step + 1])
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
    key_low = key_high = blocks = integers(0)
    for index in range(tile.size):
        lane = state.lanes[tile.members[index]]
        key = state.chains[lane.chain].key
        key_low, key_high = with_element(key_low, index, key), with_element(key_high, index, key >> 32)
        blocks = with_element(blocks, index, lane.start // 4)
    following, last_total = integers(-1), floats(1)
    for block in range((tile.steps - 1) // 4, -1, -1):
        words = philox(key_low, key_high, blocks + block, 0, state.sweep, PATH << 24)
        for step in range(min(4 * block + 3, tile.steps - 1), 4 * block - 1, -1):
            messages = tile.messages + step * tile.capacity
            following = where(step + 1 < lengths, following, -1)
            total = _cumulate(state, tile, messages, following, states, tile.levels[step + 1])
            last_total = where(lengths == step + 1, total, last_total)
            following, message = _pick(tile, messages, unit_floats(words[step % 4]) * total)
            following = minimum(following, states - 1)
            as_integer_vectors(tile.window)[step % WINDOW] = following
            if any_of((message < NEAR_FLOOR) & (step < lengths)):
                _check_floor(state, tile.members, tile.size, step, message)
        if 4 * block % WINDOW == 0:
            _store_window(state, tile, 4 * block)
    return last_total


@inlined
def _cumulate(state: State, tile: Tile, messages: Pointer, following: Vector, states: Vector, level: Vector) -> Vector:
    """Running sums of the predecessors' weights, within fours and then across them, as on every other route."""
    total, capacity = floats(0), tile.capacity
    for j in range(0, capacity, 4):
        # A lane's last step has no following state, and weighs all its states alike.
        first, second = where(j < states, 1, 0), where(j + 1 < states, 1, 0)
        third, fourth = where(j + 2 < states, 1, 0), where(j + 3 < states, 1, 0)
        for k in range(capacity):  # selecting from every column is faster than gathering from one
            chosen, moves = following == k, tile.moves + (j * capacity + k)
            first, second = where(chosen, moves[0], first), where(chosen, moves[capacity], second)
            third, fourth = where(chosen, moves[2 * capacity], third), where(chosen, moves[3 * capacity], fourth)
        first = _weight(state, messages[j], first, level)
        second = first + _weight(state, messages[j + 1], second, level)
        third = second + _weight(state, messages[j + 2], third, level)
        fourth = third + _weight(state, messages[j + 3], fourth, level)
        out = tile.work + j
        out[0], out[1], out[2], out[3] = total + first, total + second, total + third, total + fourth
        total += fourth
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


@inlined
def _store_window(state: State, tile: Tile, first: int) -> None:
    for step in range(0, WINDOW, WIDTH):
        transpose(tile.window + step)
    for index in range(tile.size):
        lane = state.lanes[tile.members[index]]
        path, left = state.paths + (state.chains[lane.chain].path + lane.start + first), lane.length - first
        for step in range(0, min(WINDOW, left), WIDTH):
            drawn = as_integer_vectors(tile.window) + (step + index)
            if step + WIDTH <= left:
                store_shorts(path + step, drawn[0])
            else:
                for offset in range(left - step):
                    path[step + offset] = as_integers(drawn)[offset]
