"""Lay many series' queries out as walks, run the forward-backward operation on them, and read its results back."""

from typing import NamedTuple

import numpy as np

from gpuhmm.backends.layout import MARK, WALK
from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.backends.smoothing.messages import LEAST_PREDICTION, REGIME, START, THRESHOLD, TILE_FIELDS
from gpuhmm.backends.smoothing.walk import scratch_floats
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import ends_of, ranges, starts_of
from gpuhmm.device.intrinsics import WIDTH
from gpuhmm.device.intrinsics.elementary import LN2
from gpuhmm.inference.queries import Found, Query

WINDOW = 2048  # steps whose messages a walk holds
LEAST_STEPS = 512  # of a walk, on average, where a series has many short sequences


class Task(NamedTuple):
    """Some of a query's draws. They are in falling order of K, so that a tile's are alike."""

    query: Query
    draws: np.ndarray
    found: Found  # to which their results are added
    share: float  # of a batch, for each draw
    sign: int = 1  # −1 takes their sums out again


def tile_bytes(query: Query) -> tuple[int, int]:
    """About the most memory that one tile of a query's draws takes: in the arrays, and in the scratch."""
    given = query.given
    k = int(given.k.max())
    steps = len(given.features)
    walks = min(len(given.lengths), 1 + steps // LEAST_STEPS)
    model = k * (TILE_FIELDS + 2 * k + given.family.coefficient_count + query.sum_count + walks)
    kept = len(query.kept) * (1 + k * query.keeps_states)
    scratch = walks * scratch_floats(k, int(max(given.lengths.max(), LEAST_STEPS)), WINDOW)
    return 4 * (WIDTH * (model + kept) + steps * query.sum_count), 4 * int(scratch)


def run_walks(workspace: Workspace, tasks: list[Task], conditioning: int, ordered: bool) -> None:
    walks, firsts = _lay_out(workspace, tasks, ordered)
    marks = _marks(tasks)
    slotted = np.append(np.flatnonzero(marks["slot"] >= 0), len(marks))
    walks["first_wanted"] = (slotted[np.searchsorted(slotted, walks["row"])] - walks["row"]) * (walks["sums"] == 0)
    workspace.write("walks", walks)
    workspace.write("values", np.concatenate([task.query.given.features for task in tasks], dtype=np.float32))
    workspace.write("marks", marks)
    workspace.set(walk_count=len(walks), conditioning=conditioning, window=WINDOW)
    workspace.arrange_walks(scratch_floats(walks["k"].astype(np.int64), walks["steps"], WINDOW))
    workspace.run([Op.FORWARD_BACKWARD, Op.SUM_TILES])
    _read_back(workspace, tasks, walks, firsts)


def _stretches(tasks: list[Task]) -> tuple[np.ndarray, np.ndarray]:
    """The task and the number of steps of each run of sequences that one walk takes."""
    lengths = np.concatenate([task.query.given.lengths for task in tasks])
    counts = np.array([len(task.query.given.lengths) for task in tasks])
    owners = np.repeat(np.arange(len(tasks)), counts)
    starts = starts_of(lengths)
    parts = (starts - starts[starts_of(counts)][owners]) // LEAST_STEPS
    firsts = np.flatnonzero((np.diff(parts, prepend=-1) != 0) | (np.diff(owners, prepend=-1) != 0))
    return owners[firsts], np.add.reduceat(lengths, firsts)


def _lay_out(workspace: Workspace, tasks: list[Task], ordered: bool) -> tuple[np.ndarray, np.ndarray]:
    """Write the tiles, and make room for the results. Returns the walks, and where each task's start and end."""
    sizes = [task.query.given.k[task.draws[::WIDTH]] for task in tasks]
    tile_counts = np.array(list(map(len, sizes)))
    k = np.concatenate(sizes)
    of_tasks = [(query.sum_count, len(query.kept), query.keeps_states) for query, *_ in tasks]
    sum_counts, slots, keeps_states = np.repeat(of_tasks, tile_counts, axis=0).T
    tile_floats = WIDTH * k * (TILE_FIELDS + 2 * k + workspace.family.coefficient_count + np.maximum(sum_counts - 1, 0))
    kept_floats = WIDTH * (1 + k * keeps_states)
    workspace.write("draw_tiles", _tiles(tasks, ends_of(tile_floats)[ends_of(tile_counts)], ordered))

    owners, steps = _stretches(tasks)
    counts = tile_counts[owners]
    tiles = ranges(starts_of(tile_counts)[owners], counts)
    walks = np.zeros(len(tiles), WALK)
    walks["tile"] = starts_of(tile_floats)[tiles]
    walks["k"] = k[tiles]
    walks["sums"] = sum_counts[tiles]
    walks["keeps_states"] = keeps_states[tiles]
    walks["kept_floats"] = kept_floats[tiles]
    walks["by_draw"] = _reserve(workspace, "by_draw", slots * kept_floats)[tiles]
    walks["row"] = np.repeat(starts_of(steps), counts)
    walks["steps"] = np.repeat(steps, counts)
    walks["tiles"][starts_of(counts)] = counts
    sums = walks["steps"] * sum_counts[tiles]
    walks["tile_sums"] = _reserve(workspace, "tile_sums", sums)
    walks["step_sums"] = _reserve(workspace, "step_sums", sums * (walks["tiles"] > 0))
    walks["highest"] = _reserve(workspace, "highest", WIDTH * k[tiles])
    walks["likelihoods"] = _reserve(workspace, "log2_likelihoods", np.full(len(tiles), WIDTH))
    return walks, ends_of(counts)[np.searchsorted(owners, np.arange(len(tasks) + 1))]


def _reserve(workspace: Workspace, name: str, sizes: np.ndarray) -> np.ndarray:
    """Room for parts of these sizes. Returns where each starts."""
    workspace.reserve(name, int(sizes.sum()))
    return starts_of(sizes)


def _marks(tasks: list[Task]) -> np.ndarray:
    lengths = np.concatenate([task.query.given.lengths for task in tasks])
    rows = starts_of(np.array([len(task.query.given.features) for task in tasks]))
    counts = np.array([len(task.query.kept) for task in tasks])
    marks = np.zeros(lengths.sum(), MARK)
    marks["starts"][starts_of(lengths)] = 1
    marks["slot"] = -1
    kept = np.concatenate([task.query.kept for task in tasks]) + np.repeat(rows, counts)
    marks["slot"][kept] = ranges(0 * counts, counts)
    return marks


def _tiles(tasks: list[Task], ends: np.ndarray, ordered: bool) -> np.ndarray:
    tiles = np.zeros((ends[-1] // WIDTH, WIDTH), np.float32)
    for (query, draws, *_), start in zip(tasks, (ends // WIDTH).tolist(), strict=False):
        given = query.given
        states = given.coefficients, query.regimes, query.labels, query.terms
        _pack(draws, given.k, given.rows, ordered, *states, query.label_count, tiles[start:])
    return tiles


@compiled
def _pack(
    draws: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    ordered: bool,
    coefficients: np.ndarray,
    regimes: np.ndarray,
    labels: np.ndarray,
    terms: np.ndarray,
    label_count: int,
    tiles: np.ndarray,
) -> None:
    """Lay draws out as `backends/smoothing/messages.py` says.

    The states that pad a draw can't be entered, and spare lanes have no states at all.
    """
    state_ends = np.cumsum(sizes)
    row_ends = np.cumsum(sizes * (1 + sizes * ordered))
    count = coefficients.shape[1]
    tile = k = 0
    for place, draw in enumerate(draws):
        lane = place % WIDTH
        if lane == 0:
            tile += k * (TILE_FIELDS + 2 * k + count + label_count + terms.shape[1])
            k = sizes[draw]
        size = sizes[draw]
        start_row = row_ends[draw] - size * (1 + size * ordered)
        first_coefficient = tile + k * (TILE_FIELDS + 2 * k)
        first_term = first_coefficient + k * count
        for j in range(size):
            state = state_ends[draw] - size + j
            tiles[tile + START * k + j, lane] = rows[start_row + j]
            tiles[tile + REGIME * k + j, lane] = regimes[state]
            tiles[tile + THRESHOLD * k + j, lane] = LEAST_PREDICTION
            for target in range(size):
                chance = rows[start_row + (j + 1) * size * ordered + target]
                changes = regimes[state] != regimes[state - j + target]
                tiles[tile + (TILE_FIELDS + j) * k + target, lane] = chance
                tiles[tile + (TILE_FIELDS + k + j) * k + target, lane] = chance * changes
            for index in range(count):
                tiles[first_coefficient + j * count + index, lane] = coefficients[state, index]
            if labels[state] >= 0:
                tiles[first_term + labels[state] * k + j, lane] = 1
            for index in range(terms.shape[1]):
                tiles[first_term + (label_count + index) * k + j, lane] = terms[state, index]


def _read_back(workspace: Workspace, tasks: list[Task], walks: np.ndarray, firsts: np.ndarray) -> None:
    sums = workspace.peek("step_sums", sum(task.found.sums.size for task in tasks))
    last = walks[-1]
    by_draw = workspace.peek("by_draw", int(last["by_draw"] + last["kept_floats"] * len(tasks[-1].query.kept)))
    highest = workspace.peek("highest", WIDTH * int(walks["k"].sum()))
    likelihoods = workspace.peek("log2_likelihoods", WIDTH * len(walks))
    start = 0
    for (query, draws, found, _, sign), first, stop in zip(tasks, firsts, firsts[1:], strict=False):
        found.sums[:] += sign * sums[start : start + found.sums.size].reshape(found.sums.shape)
        start += found.sums.size
        if sign > 0:
            _unpack(draws, query.given.k, walks[first:stop], by_draw, highest, likelihoods, *found[1:])


@compiled
def _unpack(
    draws: np.ndarray,
    sizes: np.ndarray,
    walks: np.ndarray,
    by_draw: np.ndarray,
    highest: np.ndarray,
    log2_likelihoods: np.ndarray,
    probabilities: np.ndarray,
    log_densities: np.ndarray,
    log_likelihoods: np.ndarray,
    chance_unvisited: np.ndarray,
) -> None:
    """A path avoids a state no more often than it does at the state's likeliest step, and sequences are independent."""
    state_ends = np.cumsum(sizes)
    for number in range(len(walks)):
        walk = walks[number]
        first = number % walks[0].tiles * WIDTH
        own = draws[first : first + WIDTH]
        for lane, draw in enumerate(own):
            log_likelihoods[draw] += LN2 * log2_likelihoods[walk.likelihoods + lane]
            for j in range(sizes[draw]):
                chance_unvisited[state_ends[draw] - sizes[draw] + j] *= 1 - highest[walk.highest + j * WIDTH + lane]
        columns = own.astype(np.uint64)  # unsigned places need no test for wrapping round
        counts = (sizes[own] * walk.keeps_states).astype(np.uint64)
        firsts = (state_ends[own] - sizes[own]).astype(np.uint64)
        width = np.uint64(WIDTH)
        for slot in range(len(log_densities) if number < walks[0].tiles else 0):
            kept = np.uint64(walk.by_draw + slot * walk.kept_floats)
            for place in range(np.uint64(len(own))):
                log_densities[slot, columns[place]] = LN2 * by_draw[kept + place]
                for state in range(counts[place]):
                    probabilities[slot, firsts[place] + state] = by_draw[kept + place + width + state * width]
