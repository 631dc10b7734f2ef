"""Where a draw's model, scratch and results are while its states are merged."""

from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.paths.densities import vectors_for
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined
from gpuhmm.device.intrinsics.pointers import as_doubles, as_floats, as_vectors

CHUNK = 2048  # steps whose densities and messages are held at a time
SAMPLED = 64  # steps of each state at which the densities are compared; there is room for twice as many
MODULUS = 2**31 - 1  # of Park and Miller's generator, which is good enough for a path that only summarises a draw

# The model has a row of K floats for each of these. Then come the transition matrix and the states' coefficients.
START, OCCUPANCY, NAMED, MODEL_ROWS = range(4)
# The results begin with two figures. Then come rows of K: these, and the states' probabilities at each probe.
EVIDENCE, EXPLAINS, FIGURES = range(3)
REGIME, STRENGTH, LEVEL, SPREAD, SHARE, RESULT_ROWS = range(6)  # a strength is that of the split that makes k + 1
# A state's record. The first eight fields are for the group that it leads, and the level's are in `tree.py`.
GROUP, SIZE, VISITS, STAMP, PRESENT, TURNS, SPAN, HAS_NAME, OWN_SIZE, TAKEN, DUE, STATE_FIELDS = range(12)
LEVEL_FIELDS = 9
STATE, FIRST_STEP, OBSERVED, RUN_FIELDS = range(4)  # of a run of one state in the path
# A group's sums for each column of the positions: of its values, and of the jumps between its neighbouring steps.
COUNT, TOTAL, SQUARES, JUMPS, JUMP_SQUARES, SUM_FIELDS = range(6)


class Vectors(NamedTuple):
    """Each row of these has the states across `width` vectors."""

    width: int
    packed: Pointer  # the coefficients
    rows: Pointer  # the start row and the transition rows
    columns: Pointer  # the transition matrix, transposed
    spare: Pointer  # two rows
    densities: Pointer  # [step of a chunk]
    messages: Pointer  # the same, after a row for the step before the chunk
    shares: Pointer  # [sampled step]: how its value alone divides it among the groups


class Tables(NamedTuple):
    """These hold doubles."""

    states: Pointer  # [state, field]
    levels: Pointer  # [number of groups, field]
    sums: Pointer  # [group, column, field], and then the same for the states
    counts: Pointer  # [from, to]: the path's transitions
    distances: Pointer  # [group, group]
    visits: Pointer  # [group, group]
    owners: Pointer  # [sampled step]: its state
    path: Pointer  # [step of a chunk]
    runs: Pointer  # [run, field]


def scratch_floats(k: Any, steps: Any, columns: Any, coefficient_count: int, width: int) -> Any:
    """`width` is the backend's number of floats to a vector."""
    chunk = np.minimum(steps, CHUNK)
    sampled = np.minimum(steps, 2 * SAMPLED * k)
    vectors = -(-k // width) * width * (coefficient_count + 2 * k + 4 + 2 * chunk + sampled)
    doubles = k * (STATE_FIELDS + LEVEL_FIELDS + 2 * columns * SUM_FIELDS + 3 * k) + LEVEL_FIELDS + sampled + chunk
    return -(-(vectors + 2 + 2 * (doubles + RUN_FIELDS * steps)) // WIDTH) * WIDTH


@inlined
def sample_room(merge: Record) -> int:
    return min(merge.steps + 0, 2 * SAMPLED * merge.k)


@inlined
def lay_out_vectors(args: Arguments, merge: Record, scratch: Pointer) -> Vectors:
    width = vectors_for(merge.k + 0)
    chunk = min(merge.steps + 0, CHUNK)
    rows = as_vectors(scratch) + width * args.coefficient_count
    columns = rows + width * (merge.k + 1)
    spare = columns + width * merge.k
    densities = spare + 2 * width
    messages = densities + width * chunk
    return Vectors(
        width, as_vectors(scratch), rows, columns, spare, densities, messages, messages + width * (chunk + 1)
    )


@inlined
def lay_out_tables(merge: Record, vectors: Vectors, scratch: Pointer, coefficient_count: int) -> Tables:
    k = merge.k + 0
    chunk = min(merge.steps + 0, CHUNK)
    used = vectors.width * WIDTH * (coefficient_count + 2 * k + 4 + 2 * chunk + sample_room(merge))
    states = as_doubles(scratch + (used + used % 2))
    levels = states + k * STATE_FIELDS
    sums = levels + (k + 1) * LEVEL_FIELDS
    counts = sums + 2 * k * merge.columns * SUM_FIELDS
    owners = counts + 3 * k * k
    path = owners + sample_room(merge)
    for index in range(k * (STATE_FIELDS + LEVEL_FIELDS + 2 * merge.columns * SUM_FIELDS + k) + LEVEL_FIELDS):
        states[index] = 0
    return Tables(states, levels, sums, counts, counts + k * k, counts + 2 * k * k, owners, path, path + chunk)


@inlined
def record_of(tables: Tables, state: int) -> Pointer:
    return tables.states + state * STATE_FIELDS


@inlined
def run_of(tables: Tables, run: int) -> Pointer:
    return tables.runs + run * RUN_FIELDS


@inlined
def group_of(tables: Tables, state: float) -> int:
    return int(record_of(tables, int(state))[GROUP])


@inlined
def sums_of(merge: Record, tables: Tables, state: int, column: int) -> Pointer:
    return tables.sums + (state * merge.columns + column) * SUM_FIELDS


@inlined
def cells_of(row: Pointer, index: int, width: int) -> Pointer:
    """A row of vectors, as a float for each state."""
    return as_floats(row + index * width)


@inlined
def next_key(key: Any) -> Any:
    """Each is uniform from 1 to the modulus."""
    return key * 48271 % MODULUS
