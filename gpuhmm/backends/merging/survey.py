"""Draw a path under one draw, and gather from it all that merging needs."""

import math
from typing import Any

import numpy as np

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.merging import work
from gpuhmm.backends.merging.filtering import (
    LEAST_TRANSITION,
    dot,
    find_densities,
    run_filter,
    sample_back,
    smooth_probes,
)
from gpuhmm.backends.merging.work import CHUNK, DUE, OWN_SIZE, TAKEN, Tables, Vectors, cells_of, record_of
from gpuhmm.device.intrinsics import WIDTH, Pointer, floats, inlined, jitted
from gpuhmm.device.intrinsics.pointers import row_of
from gpuhmm.device.triangular import copy

UNVISITED = 0.01  # steps, for a state that this path misses; it then joins the group that is most like it


@jitted
def survey(args: Arguments, merge: Record, vectors: Vectors, tables: Tables, key: Any) -> tuple[int, int]:
    """Returns how many runs the path has, and how many of its steps were sampled."""
    _load_model(args, merge, vectors)
    runs = 0 * vectors.width
    sampled = 0 * vectors.width
    for first in range(0, merge.steps, CHUNK):
        steps = min(merge.steps - first, CHUNK)
        find_densities(args, merge, vectors, first, steps)
        run_filter(args, merge, vectors, first, steps)
        smooth_probes(args, merge, vectors, first, steps)
        key = sample_back(args, merge, vectors, first, steps, tables.path, key)
        start = 0 * steps
        for step in range(1, steps + 1):
            if step == steps or tables.path[step] != tables.path[start] or args.marks[merge.row + first + step].starts:
                _add_run(args, merge, tables, runs, int(tables.path[start]), first + start, first + step)
                record = record_of(tables, int(tables.path[start]))
                before = record[OWN_SIZE]
                sampled = _sample_run(args, merge, vectors, tables, sampled, first, start, step)
                work.run_of(tables, runs)[work.OBSERVED] = record[OWN_SIZE] - before
                runs += 1
                start = step
    _share_out(merge, vectors, tables, sampled)
    return runs, sampled


@inlined
def _load_model(args: Arguments, merge: Record, vectors: Vectors) -> None:
    k = merge.k + 0
    width = vectors.width
    model = args.draw_tiles + merge.model
    for index in range(width * (2 * k + 1)):
        vectors.rows[index] = floats(0)
    for part in range(width):
        vectors.messages[part] = floats(1)
    for i in range(k):
        cells_of(vectors.rows, 0, width)[i] = model[work.START * k + i] + LEAST_TRANSITION
        for j in range(k):
            chance = model[(work.MODEL_ROWS + i) * k + j] + LEAST_TRANSITION
            cells_of(vectors.rows, 1 + i, width)[j] = chance
            cells_of(vectors.columns, j, width)[i] = chance


@inlined
def _add_run(args: Arguments, merge: Record, tables: Tables, run: int, state: int, start: int, stop: int) -> None:
    work.run_of(tables, run)[work.STATE] = state
    work.run_of(tables, run)[work.FIRST_STEP] = start
    tables.counts[state * merge.k + state] += stop - start - 1
    if not args.marks[merge.row + start].starts:
        tables.counts[int(work.run_of(tables, run - 1)[work.STATE]) * merge.k + state] += 1
    for column in range(merge.columns):
        _add_values(args, merge, work.sums_of(merge, tables, state, column), start, stop, column)


@inlined
def _add_values(args: Arguments, merge: Record, sums: Pointer, start: int, stop: int, column: int) -> None:
    """A jump is from the last observed value of the run, even across a gap."""
    count = 0.0
    total = 0.0
    squares = 0.0
    jumps = 0.0
    jump_squares = 0.0
    before = 0.0 + math.nan
    for step in range(start, stop):
        value = position_at(args, merge, step, column)
        if value == value:
            count += 1
            total += value
            squares += value * value
            if before == before:
                jumps += 1
                jump_squares += (value - before) ** 2
            before = value
    sums[work.COUNT] += count
    sums[work.TOTAL] += total
    sums[work.SQUARES] += squares
    sums[work.JUMPS] += jumps
    sums[work.JUMP_SQUARES] += jump_squares


@inlined
def position_at(args: Arguments, merge: Record, step: int, column: int) -> float:
    return np.float64(row_of(args.positions + merge.positions, step, merge.columns)[column])


@inlined
def _sample_run(
    args: Arguments, merge: Record, vectors: Vectors, tables: Tables, sampled: int, first: int, start: int, stop: int
) -> int:
    """Count a run's observed steps, and keep the densities of evenly spaced ones. Returns how many are now kept."""
    state = int(tables.path[start])
    record = record_of(tables, state)
    spacing = max(args.draw_tiles[merge.model + work.OCCUPANCY * merge.k + state] * (1 / work.SAMPLED), 1.0)
    size = int(record[OWN_SIZE])
    for step in range(start, stop):
        if args.marks[merge.row + first + step].seen:
            size += 1
            if size > record[DUE] and record[TAKEN] < 2 * work.SAMPLED:
                record[DUE] += spacing
                record[TAKEN] += 1
                tables.owners[sampled] = state
                copy(vectors.densities + step * vectors.width, vectors.shares + sampled * vectors.width, vectors.width)
                sampled += 1
    record[OWN_SIZE] = size
    return sampled


@inlined
def _share_out(merge: Record, vectors: Vectors, tables: Tables, sampled: int) -> None:
    """Turn the sampled densities into shares. Each step counts for as many of its state's steps as it stands for."""
    sizes = vectors.spare
    for k in range(vectors.width * WIDTH):
        cells_of(sizes, 0, 0)[k] = 0
    for k in range(merge.k):
        record_of(tables, k)[OWN_SIZE] += UNVISITED
        cells_of(sizes, 0, 0)[k] = record_of(tables, k)[OWN_SIZE]
    for index in range(sampled):
        shares = vectors.shares + index * vectors.width
        record = record_of(tables, int(tables.owners[index]))
        weight = floats(record[OWN_SIZE] / record[TAKEN] / dot(shares, sizes, vectors.width))
        for part in range(vectors.width):
            shares[part] = shares[part] * sizes[part] * weight
