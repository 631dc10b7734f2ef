"""Merge a draw's states a pair of groups at a time, in order of the evidence that a visit gives.

A group is known by its leading state. A level of the tree is known by its number of groups, and its record describes
the split that makes that number from one fewer.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.merging import work
from gpuhmm.backends.merging.survey import position_at
from gpuhmm.backends.merging.work import (
    GROUP,
    PRESENT,
    SIZE,
    SPAN,
    STAMP,
    TURNS,
    Tables,
    Vectors,
    cells_of,
    group_of,
    record_of,
    run_of,
    sums_of,
)
from gpuhmm.device.intrinsics import Pointer, floats, fma, inlined, jitted
from gpuhmm.device.intrinsics.vectors import sqrt
from gpuhmm.device.triangular import copy

KEPT, GONE, DISTANCE, VISIT, MEMORY, CORRELATION, IS_LOPSIDED, FIT, IS_FITTED = range(work.LEVEL_FIELDS)
LEAST_OVERLAP = 1e-6  # beyond this, a step can't tell two groups apart any better
BRIEF = 2.0  # steps
MOST_CORRELATION = 0.999
LEAST_ERROR = 1 / 60  # of a correlation; or in a long series any trifle would count


@inlined
def level_of(tables: Tables, groups: int) -> Pointer:
    return tables.levels + groups * work.LEVEL_FIELDS


@jitted
def grow(args: Arguments, merge: Record, vectors: Vectors, tables: Tables, runs: int, sampled: int) -> int:
    """Returns the fewest groups that it reached, which is 1 unless several states have names."""
    for k in range(merge.k):
        record = record_of(tables, k)
        record[GROUP] = k
        record[SIZE] = record[work.OWN_SIZE]
        record[work.HAS_NAME] = args.draw_tiles[merge.model + work.NAMED * merge.k + k]
    copy(tables.sums, sums_of(merge, tables, merge.k + 0, 0), merge.k * merge.columns * work.SUM_FIELDS)
    for k in range(merge.k):
        _measure_distances(merge, vectors, tables, sampled, k)
        _measure_visits(args, merge, tables, runs, k)
    groups = merge.k + 0
    while _find_closest(merge, tables, level_of(tables, groups)):
        level = level_of(tables, groups)
        level[MEMORY] = _memory(merge, tables, int(level[KEPT]), int(level[GONE]))
        _join(args, merge, vectors, tables, runs, sampled, level)
        _measure_distances(merge, vectors, tables, sampled, int(level[KEPT]))
        _measure_visits(args, merge, tables, runs, int(level[KEPT]))
        groups -= 1
    return groups


@jitted
def _measure_distances(merge: Record, vectors: Vectors, tables: Tables, sampled: int, group: int) -> None:
    """Bhattacharyya's distances between this group's density and the others'."""
    width = vectors.width
    for part in range(width):
        overlap = floats(0)
        total = floats(1e-30)
        for index in range(sampled):
            shares = vectors.shares[index * width + part]
            overlap = fma(sqrt(shares), sqrt(floats(cells_of(vectors.shares, index, width)[group])), overlap)
            total += shares
        vectors.spare[part] = overlap / sqrt(total)
    overlaps = cells_of(vectors.spare, 0, width)
    for k in range(merge.k):
        distance = -math.log(min(max((overlaps[k] + 1e-30) / (overlaps[group] + 1e-30), LEAST_OVERLAP), 1.0))
        tables.distances[group * merge.k + k] = distance
        tables.distances[k * merge.k + group] = distance


@jitted
def _measure_visits(args: Arguments, merge: Record, tables: Tables, runs: int, group: int) -> None:
    """The length of a visit where this group and each other take turns, whatever comes between.

    Turns within sequences count, since groups that seldom share a sequence only tell the sequences apart. The path as
    a whole adds one visit of its own usual length.
    """
    own = record_of(tables, group)
    for k in range(merge.k):
        record_of(tables, k)[TURNS] = 0
        record_of(tables, k)[SPAN] = 0
    own[work.VISITS] = max(_count_turns(merge, tables, 0 * runs, runs, group), 1.0)
    for k in range(merge.k):
        other = record_of(tables, k)
        whole = 2 / (1 / own[SIZE] + 1 / other[SIZE]) / max(other[TURNS], 1.0)
        other[SPAN] = min(whole, min(own[SIZE], other[SIZE]))  # a visit at an end of the path takes only one turn
        other[TURNS] = 1
    first = 0 * runs
    for run in range(1, runs + 1):
        if first > 0 if run == runs else args.marks[merge.row + int(run_of(tables, run)[work.FIRST_STEP])].starts:
            _count_turns(merge, tables, first, run, group)
            first = run
    for k in range(merge.k):
        visit = record_of(tables, k)[SPAN] / record_of(tables, k)[TURNS]
        tables.visits[group * merge.k + k] = visit
        tables.visits[k * merge.k + group] = visit


@jitted
def _count_turns(merge: Record, tables: Tables, first: int, stop: int, group: int) -> float:
    """Add the turns that each group takes with this one in these runs, and their span. Returns this one's visits."""
    for k in range(merge.k):
        record_of(tables, k)[STAMP] = -1  # how many of this group's visits came before the other's latest
        record_of(tables, k)[PRESENT] = 1e-9
    visits = 0.0
    before = -1
    for run in range(first, stop):
        other = group_of(tables, run_of(tables, run)[work.STATE])
        record = record_of(tables, other)
        record[PRESENT] += run_of(tables, run)[work.OBSERVED]
        if other == group:
            visits += 1.0 if before != group else 0.0
        elif visits > record[STAMP]:
            record[TURNS] += 2.0 if record[STAMP] >= 0 else min(visits, 1.0)
            record[STAMP] = visits
        before = other
    for k in range(merge.k):
        record = record_of(tables, k)
        record[TURNS] += 1.0 if 0 <= record[STAMP] < visits else 0.0
        record[SPAN] += 2 / (1 / record[PRESENT] + 1 / record_of(tables, group)[PRESENT])
    return visits


@jitted
def _find_closest(merge: Record, tables: Tables, level: Pointer) -> bool:
    """Describe the groups as they stand, and the pair that a visit tells apart least. Returns whether there is one."""
    level[CORRELATION] = _residual_correlation(merge, tables)
    least = 0.0 + math.inf
    for i in range(merge.k):
        one = record_of(tables, i)
        for j in range(i if one[GROUP] == i else 0):
            other = record_of(tables, j)
            if other[GROUP] == j and not (one[work.HAS_NAME] and other[work.HAS_NAME]):
                distance = tables.distances[i * merge.k + j]
                visit = tables.visits[i * merge.k + j]
                if visit * distance < least:
                    least = visit * distance
                    level[KEPT] = j
                    level[GONE] = i
                    level[DISTANCE] = distance
                    level[VISIT] = visit
                    level[IS_LOPSIDED] = _is_brief(one) != _is_brief(other)
    return least < math.inf


@inlined
def _is_brief(record: Pointer) -> bool:
    return record[SIZE] < BRIEF * record[work.VISITS]


@inlined
def _scatter(sums: Pointer) -> float:
    """About the group's mean. What is no more than the sum's rounding error counts as 0."""
    scatter = sums[work.SQUARES] - sums[work.TOTAL] ** 2 / max(sums[work.COUNT], 1.0)
    return scatter if scatter > 1e-10 * sums[work.SQUARES] else 0.0


@inlined
def _mean(sums: Pointer) -> float:
    return sums[work.TOTAL] / max(sums[work.COUNT], 1.0)


@inlined
def _correlation(scatter: float, count: float, jump_squares: float, jumps: float) -> float:
    """Between neighbouring steps, by von Neumann's ratio."""
    return 1 - jump_squares / jumps / (2 * scatter / count) if jumps > 0 and scatter > 0 else 0.0


@inlined
def _memory(merge: Record, tables: Tables, first: int, second: int) -> float:
    """The autocorrelation time within two groups, in the columns that separate them."""
    total = 0.0
    weights = 1e-300
    for column in range(merge.columns):
        one = sums_of(merge, tables, first, column)
        two = sums_of(merge, tables, second, column)
        scatter = _scatter(one) + _scatter(two)
        count = one[work.COUNT] + two[work.COUNT]
        weight = 1e-9 + (_mean(one) - _mean(two)) ** 2 / (scatter / max(count, 1.0) + 1e-12)
        squares = one[work.JUMP_SQUARES] + two[work.JUMP_SQUARES]
        total += weight * _correlation(scatter, count, squares, one[work.JUMPS] + two[work.JUMPS])
        weights += weight
    correlation = min(max(total / weights, 0.0), MOST_CORRELATION)
    return (1 + correlation) / (1 - correlation)


@inlined
def _residual_correlation(merge: Record, tables: Tables) -> float:
    """Between neighbouring steps within the groups: the largest of the columns', in standard errors.

    It is infinite where no group ever lasts, as in a season, since nothing then shows that the values are independent.
    """
    most = 0.0
    for column in range(merge.columns):
        scatter = 0.0
        count = 0.0
        squares = 0.0
        jumps = 0.0
        for k in range(merge.k):
            if record_of(tables, k)[GROUP] == k:
                sums = sums_of(merge, tables, k, column)
                scatter += _scatter(sums)
                count += max(sums[work.COUNT] - 1, 0.0)
                squares += sums[work.JUMP_SQUARES]
                jumps += sums[work.JUMPS]
        error = math.sqrt(2 / max(jumps, 1.0) - 1 / max(count, max(jumps, 1.0)))
        most = max(most, abs(_correlation(scatter, count, squares, jumps)) / max(error, LEAST_ERROR))
        if jumps == 0 and count > 0:
            return 0.0 + math.inf
    return most


@inlined
def _join(
    args: Arguments, merge: Record, vectors: Vectors, tables: Tables, runs: int, sampled: int, level: Pointer
) -> None:
    kept = int(level[KEPT])
    gone = int(level[GONE])
    for run in range(1, runs):
        before = group_of(tables, run_of(tables, run - 1)[work.STATE])
        after = group_of(tables, run_of(tables, run)[work.STATE])
        step = int(run_of(tables, run)[work.FIRST_STEP])
        crosses = min(before, after) == kept and max(before, after) == gone
        for column in range(merge.columns + 0 if crosses and not args.marks[merge.row + step].starts else 0):
            jump = position_at(args, merge, step, column) - position_at(args, merge, step - 1, column)
            if jump == jump:
                sums_of(merge, tables, kept, column)[work.JUMPS] += 1
                sums_of(merge, tables, kept, column)[work.JUMP_SQUARES] += jump * jump
    for index in range(merge.columns * work.SUM_FIELDS):
        sums_of(merge, tables, kept, 0)[index] += sums_of(merge, tables, gone, 0)[index]
    for index in range(sampled):
        shares = cells_of(vectors.shares, index, vectors.width)
        shares[kept] += shares[gone]
    record_of(tables, kept)[work.HAS_NAME] += record_of(tables, gone)[work.HAS_NAME]
    relabel(merge, tables, level)


@inlined
def relabel(merge: Record, tables: Tables, level: Pointer) -> None:
    """Put the states of this level's pair in one group."""
    record_of(tables, int(level[KEPT]))[SIZE] += record_of(tables, int(level[GONE]))[SIZE]
    for k in range(merge.k):
        if record_of(tables, k)[GROUP] == level[GONE]:
            record_of(tables, k)[GROUP] = level[KEPT]


@jitted
def set_groups(merge: Record, tables: Tables, groups: int) -> None:
    """Put the states in the groups of this level."""
    for k in range(merge.k):
        record_of(tables, k)[GROUP] = k
        record_of(tables, k)[SIZE] = record_of(tables, k)[work.OWN_SIZE]
    for finer in range(merge.k, groups, -1):
        relabel(merge, tables, level_of(tables, finer))
