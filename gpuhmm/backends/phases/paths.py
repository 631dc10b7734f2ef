"""Draw a tile's paths through its phases, and keep the states that they belong to.

Only a window of messages is held, so the backward pass filters each earlier window again.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.paths.messages import NEAR_FLOOR
from gpuhmm.backends.cpu.phases.lanes import fill_uniforms, store_block
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.phases.chain import Phases, build, carve
from gpuhmm.backends.phases.durations import is_due
from gpuhmm.backends.phases.filtering import filter_window, run_filter
from gpuhmm.backends.phases.tile import BLOCK, Lanes
from gpuhmm.backends.purposes import PATH, PHANTOM, REDO
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined, jitted
from gpuhmm.device.intrinsics.elementary import LN2
from gpuhmm.device.intrinsics.pointers import as_floats, as_integers
from gpuhmm.device.intrinsics.vectors import element, integers, with_element
from gpuhmm.device.variates import uniform

SWEEPING, TO_REDO, TO_TRY = range(3)  # which of a tile's lanes to take


@inlined
def draw_paths(args: Arguments, first: int, numbers: Pointer, scratch: Pointer) -> None:
    """For the tile that starts at this place in `order`. `numbers` has room for its lanes' numbers."""
    phases = carve(args, scratch)
    _draw(args, _gather(args, first, numbers, SWEEPING + 0), phases, False)
    _draw(args, _gather(args, first, numbers, TO_REDO + 0), phases, True)


@inlined
def score_shapes(args: Arguments, first: int, numbers: Pointer, scratch: Pointer) -> None:
    """Leave in each lane's `earlier_likelihood` what its log-likelihood gains under its chain's proposed shape."""
    phases = carve(args, scratch)
    lanes = _gather(args, first, numbers, TO_TRY + 0)
    for turn in range(2 if lanes.size else 0):
        build(args, lanes, phases, turn == 1, turn >= 0)
        logs = run_filter(args, lanes, phases, turn >= 0)
        for index in range(lanes.size):
            before = args.lanes[numbers[index]].earlier_likelihood if turn else 0.0
            args.lanes[numbers[index]].earlier_likelihood = element(logs, index) - before


@jitted
def _gather(args: Arguments, first: int, numbers: Pointer, wanted: int) -> Lanes:
    size = 0 * first
    steps = 0 * first
    lengths = integers(0)
    for place in range(first, min(first + WIDTH, args.lane_count + 0)):
        lane = args.lanes[args.order[place]]
        is_wanted = lane.redo > 0 if wanted == TO_REDO else wanted == SWEEPING or is_due(args.chains[lane.chain])
        if is_wanted and not args.chains[lane.chain].idle:
            numbers[size] = args.order[place]
            lengths = with_element(lengths, size, lane.length)
            steps = max(steps, lane.length + 0)
            size += 1
    return Lanes(numbers, size, steps, lengths)


@jitted
def _draw(args: Arguments, lanes: Lanes, phases: Phases, in_logs: bool) -> None:
    if not lanes.size:
        return
    build(args, lanes, phases, lanes.size < 0, in_logs)
    logs = run_filter(args, lanes, phases, in_logs)
    count = phases.firsts[args.k_max] + 0
    for index in range(lanes.size):
        args.lanes[lanes.numbers[index]].log_likelihood = element(logs, index)
        args.lanes[lanes.numbers[index]].redo = not (in_logs or abs(element(logs, index)) < math.inf)
        as_integers(phases.following)[index] = count
        as_integers(phases.following + 1)[index] = args.lanes[lanes.numbers[index]].length
    for block in range((lanes.steps - 1) // BLOCK, -1, -1):
        first = block * BLOCK
        stop = min(first + BLOCK, lanes.steps)
        if stop % args.window == 0 and stop < lanes.steps:
            filter_window(args, lanes, phases, stop - args.window, in_logs)
        fill_uniforms(args, lanes, REDO if in_logs else PATH, first, stop, phases.drawn)
        for step in range(stop - 1, first - 1, -1):
            message = phases.messages + (step % args.window + 1) * count
            if in_logs:  # each branch is compiled for its own arithmetic
                _step_back(args, lanes, phases, message, step, True)
            else:
                _step_back(args, lanes, phases, message, step, False)
        store_block(args, lanes, phases.drawn, first, stop)


@inlined
def _step_back(args: Arguments, lanes: Lanes, phases: Phases, message: Pointer, step: int, in_logs: bool) -> None:
    following = as_integers(phases.following)
    lengths = as_integers(phases.following + 1)
    drawn = phases.drawn + step % BLOCK
    for index in range(lanes.size):
        if step < lengths[index]:
            phase = _pick(phases, message, following[index] + 0, index, as_floats(drawn)[index], in_logs)
            following[index] = phase
            as_integers(drawn)[index] = phases.owners[phase]
            if not in_logs and as_floats(message + phase)[index] < NEAR_FLOOR:
                _check_floor(args, lanes.numbers[index], step, 1.0 * as_floats(message + phase)[index])


@inlined
def _pick(phases: Phases, message: Pointer, following: int, index: int, level: float, in_logs: bool) -> int:
    """One lane's phase, given the next."""
    first = phases.edges[following] + 0
    if not (in_logs or as_floats(phases.has_more + following)[index]):
        one = _flow(phases, message, first, index, 0.0, False)
        other = _flow(phases, message, first + 1, index, 0.0, False)
        return phases.sources[first + (one <= level * (one + other))] + 0
    stop = phases.edges[following + 1] + 0
    best = -math.inf + 0.0
    for edge in range(first, stop if in_logs else first):
        log = as_floats(message + phases.sources[edge])[index] + as_floats(phases.weights + edge)[index]
        best = max(best, 1.0 * log)
    total = 0.0
    for edge in range(first, stop):
        total += _flow(phases, message, edge, index, best, in_logs)
    target = level * total
    picked = first
    total = 0.0
    for edge in range(first, stop - 1):
        total += _flow(phases, message, edge, index, best, in_logs)
        picked += total <= target
    return phases.sources[picked] + 0


@inlined
def _flow(phases: Phases, message: Pointer, edge: int, index: int, best: float, in_logs: bool) -> float:
    source = as_floats(message + phases.sources[edge])[index]
    weight = as_floats(phases.weights + edge)[index]
    return math.exp(LN2 * (source + weight - best)) if in_logs else 1.0 * (source * weight)


@jitted
def _check_floor(args: Arguments, number: int, step: int, message: float) -> None:
    """The floor makes up 1 of a message. If the drawn phase owed its place to that, the lane is drawn again."""
    lane = args.lanes[number]
    if uniform(stream_of(args, args.chains[lane.chain], PHANTOM), lane.start + step, 0) * message < 1:
        args.lanes[number].redo = 1
