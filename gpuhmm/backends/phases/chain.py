"""Build a tile's chain of phases as a list of edges, with a lane in each element of the vectors.

Every phase has two edges into it, which are usually all. A further one is left out if no lane has it. An edge weighs
exactly 0 in the lanes that lack it, so a lane's draws don't depend on its neighbours.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.phases.durations import LOG_ODDS, durations_of, proposed_shape, shape_of, tried_state
from gpuhmm.backends.phases.tile import BLOCK, Lanes, density_vectors
from gpuhmm.device.intrinsics import WIDTH, Pointer, Vector, floats, inlined, jitted, where
from gpuhmm.device.intrinsics.elementary import LEAST_POWER, LOG2E, exp2, log2, maximum
from gpuhmm.device.intrinsics.pointers import as_floats, as_integers
from gpuhmm.device.intrinsics.vectors import any_of, element, largest
from gpuhmm.device.special import log_add
from gpuhmm.device.triangular import copy

# A state's vectors: its number of phases, the log2 chances that a stage goes on and that it ends, and then its row.
PHASES, STAYS, ENDS, ROW = range(4)
# A family that reads earlier states begins its coefficients with these.
INTERCEPT, LEVEL, LAG_WEIGHTS = range(3)


class Phases(NamedTuple):
    """Pointers into the scratch. The first four are to integers, and the others to vectors."""

    firsts: Pointer  # [state]: its first phase; one more entry has the number of phases
    owners: Pointer  # [phase]: its state
    edges: Pointer  # [phase]: the first edge into it; one more phase, which every other leads to, ends a sequence
    sources: Pointer  # [edge]
    weights: Pointer  # [edge]
    starts: Pointer  # [phase]: its chance at a sequence's first step
    has_more: Pointer  # [phase]: 1 in the lanes that have an edge into it beyond the first two, and otherwise 0
    entries: Pointer  # [state, source]: under durations, the weight of the edge from a visit's end to the next's start
    states: Pointer  # the start row, and then each state's vectors
    of_states: Pointer  # [state, coefficient]
    coefficients: Pointer  # the same; or by phase, if the density reads earlier states
    factors: Pointer  # for each row of those
    drawn: Pointer  # [step of a block]: uniform numbers, and then in their place the states
    following: Pointer  # two vectors: each lane's phase at the step after, and its length
    work: Pointer  # for the densities
    messages: Pointer  # [1 + step of a window, phase], and then the message before each window


def vectors_needed(args: Any, steps: Any) -> Any:
    """For lanes of so many steps. `args` is the record of the arguments."""
    k, most, window, count = (int(args[name]) for name in ("k_max", "phase_count", "window", "coefficient_count"))
    chain = k + 1 + 5 * most + 3 + 2 * (most + 1) * (k + 2) + k * k + (k + 1) * (ROW + k) + (k + most) * count
    messages = most * (1 + np.minimum(steps, window) + -(-steps // window))
    return chain + BLOCK + 2 + density_vectors(int(args["feature_count"]), count, most) + messages


@inlined
def carve(args: Arguments, scratch: Pointer) -> Phases:
    k = args.k_max + 0
    most = args.phase_count + 0
    owners = scratch + (k + 1)
    edges = owners + most
    sources = edges + (most + 2)
    weights = sources + (most + 1) * (k + 2)
    starts = weights + (most + 1) * (k + 2)
    entries = starts + (2 * most + 1)
    states = entries + k * k
    of_states = states + (k + 1) * (ROW + k)
    of_phases = of_states + k * args.coefficient_count
    factors = of_phases + most * args.coefficient_count
    work = factors + (most + BLOCK + 2)
    return Phases(
        as_integers(scratch),
        as_integers(owners),
        as_integers(edges),
        as_integers(sources),
        weights,
        starts,
        starts + most,
        entries,
        states,
        of_states,
        of_phases if args.earlier_states else of_states,
        factors,
        factors + most,
        factors + (most + BLOCK),
        work,
        work + density_vectors(args.feature_count, args.coefficient_count, most),
    )


@jitted
def build(args: Arguments, lanes: Lanes, phases: Phases, is_trial: bool, in_logs: bool) -> None:
    """A trial is under each chain's proposed shape. Weights and starts are left as log2 if `in_logs`."""
    k = args.k_max + 0
    for index in range(WIDTH):  # spare elements repeat the first lane
        number = lanes.numbers[index if index < lanes.size else 0]
        _load(args, args.chains[args.lanes[number].chain], phases, index, is_trial)
    phases.firsts[0] = 0
    phases.edges[0] = 0
    for state in range(k):
        count = int(element(largest(_state(phases, k, state)[PHASES]), 0))
        phases.firsts[state + 1] = phases.firsts[state] + count
    for state in range(k):
        for phase in range(phases.firsts[state], phases.firsts[state + 1]):
            phases.owners[phase] = state
            _begin_edges(phases, phase)
            if args.durations:
                _add_stage(phases, k, state, phase)
            else:
                _add_history(args, phases, k, state, phase)
    end = phases.firsts[k] + 0
    _begin_edges(phases, end)
    for state in range(k):
        for place in range(phases.firsts[state + 1] - phases.firsts[state]):
            is_used = _state(phases, k, state)[PHASES] > place
            _add_edge(phases, end, phases.firsts[state] + place, _only(is_used, floats(0)))
    _end_edges(phases, end)
    if not in_logs:
        _leave_logs(phases.weights, phases.edges[end + 1] + 0)
        _leave_logs(phases.starts, end)
        _leave_logs(phases.entries, k * k if args.durations else 0)


@inlined
def _state(phases: Phases, k: int, state: int) -> Pointer:
    """State −1 has the start row."""
    return phases.states + (state + 1) * (ROW + k)


@inlined
def _load(args: Arguments, chain: Chain, phases: Phases, index: int, is_trial: bool) -> None:
    k = chain.k + 0
    for row in range(k + 1):
        for target in range(k):
            log = args.log_rows[chain.cells + row * chain.room + target]
            as_floats(_state(phases, k, row - 1) + (ROW + target))[index] = LOG2E * log
    for entry in range(k * args.coefficient_count):
        as_floats(phases.of_states + entry)[index] = args.coefficients[chain.states * args.coefficient_count + entry]
    for state in range(k):
        own = _state(phases, k, state)
        as_floats(own + PHASES)[index] = args.phase_count // k
        if args.durations:
            shape = shape_of(args, chain, state)
            log_ends = -log_add(0.0, -durations_of(args, chain, state)[LOG_ODDS])
            log_stays = log_ends - durations_of(args, chain, state)[LOG_ODDS]
            if is_trial and state == tried_state(chain):
                log_ends += math.log(proposed_shape(args, chain) / shape)
                log_stays = math.log(-math.expm1(log_ends))
                shape = proposed_shape(args, chain)
            as_floats(own + PHASES)[index] = shape
            as_floats(own + STAYS)[index] = LOG2E * log_stays
            as_floats(own + ENDS)[index] = LOG2E * log_ends


@inlined
def _add_stage(phases: Phases, k: int, state: int, phase: int) -> None:
    """A visit counts its stages down to 0. One that a sequence's start cuts off is at any stage alike."""
    own = _state(phases, k, state)
    stages = phase - phases.firsts[state] + 1  # that are left, with this one
    _add_edge(phases, phase, phase, _only(own[PHASES] >= stages, own[STAYS]))
    _add_edge(phases, phase, min(phase + 1, phases.firsts[k] - 1), _only(own[PHASES] > stages, own[ENDS]))
    for source in range(k):
        other = _state(phases, k, source)
        phases.entries[state * k + source] = other[ENDS] + other[ROW + state]
        entering = _only(own[PHASES] == stages, phases.entries[state * k + source])
        _add_edge(phases, phase, phases.firsts[source] + 0, entering)
    phases.starts[phase] = _only(own[PHASES] >= stages, _state(phases, k, -1)[ROW + state] - log2(own[PHASES]))


@inlined
def _add_history(args: Arguments, phases: Phases, k: int, state: int, phase: int) -> None:
    """A history's digits in base K are the earlier states, with the latest lowest.

    A sequence starts from history 0, which no density reads, as the first steps have no lags.
    """
    histories = phases.firsts[1] + 0
    history = phase - phases.firsts[state]
    source = history % k
    for oldest in range(k):
        before = phases.firsts[source] + (history + oldest * histories) // k
        _add_edge(phases, phase, before, _state(phases, k, source)[ROW + state])
    _end_edges(phases, phase)
    phases.starts[phase] = _state(phases, k, -1)[ROW + state] if history == 0 else floats(-math.inf)
    count = args.coefficient_count + 0
    own = phases.coefficients + phase * count
    copy(phases.of_states + state * count, own, count)
    for lag in range(args.earlier_states):
        own[INTERCEPT] -= own[LAG_WEIGHTS + lag] * phases.of_states[history % k * count + LEVEL]
        history = history // k


@inlined
def _only(mask: Any, log: Vector) -> Vector:
    return where(mask, log, floats(-math.inf))


@inlined
def _begin_edges(phases: Phases, phase: int) -> None:
    phases.edges[phase + 1] = phases.edges[phase]
    phases.has_more[phase] = floats(0)


@inlined
def _end_edges(phases: Phases, phase: int) -> None:
    """With one state there is only one, so this adds an empty second."""
    _add_edge(phases, phase, 0 * phase, floats(-math.inf))


@inlined
def _add_edge(phases: Phases, phase: int, source: int, log: Vector) -> None:
    edge = phases.edges[phase + 1]
    is_further = edge >= phases.edges[phase] + 2
    if is_further:
        phases.has_more[phase] = where(log > -math.inf, 1, phases.has_more[phase])
    if any_of(log > -math.inf) or not is_further:
        phases.sources[edge] = source
        phases.weights[edge] = log
        phases.edges[phase + 1] = edge + 1


@inlined
def _leave_logs(logs: Pointer, count: int) -> None:
    """What this drops is far below the filter's floor."""
    for index in range(count):
        logs[index] = where(logs[index] > LEAST_POWER, exp2(maximum(logs[index], floats(LEAST_POWER))), 0)
