"""Draw again, in logs and with no floor, the paths that the scaled filter gave up on."""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.paths.densities import BATCH, densities_at, pack_states, vectors_for
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import FREE
from gpuhmm.backends.purposes import REDO
from gpuhmm.backends.transitions.driven import log_driven
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined, jitted
from gpuhmm.device.intrinsics.elementary import LN2
from gpuhmm.device.intrinsics.pointers import as_doubles
from gpuhmm.device.special import log_sum
from gpuhmm.device.variates import uniform


def redo_paths(args: Arguments, item: int, scratch: Pointer) -> None:
    lane = args.lanes[args.order[item]]
    if not lane.redo:
        return
    chain = args.chains[lane.chain]
    states, groups = chain.k, vectors_for(chain.k)
    batch = pack_states(args, chain, scratch)
    terms = as_doubles(batch + BATCH * groups * WIDTH)
    current = terms + states
    messages = batch + (BATCH + 4) * groups * WIDTH
    lane.redo, lane.log_likelihood = 0, 0.0
    for step in range(lane.length):
        position, densities = lane.start + step, densities_at(args, lane, scratch, groups, step, batch)
        for k in range(states):
            arriving = _log_transition(args, chain, 0 * k, k, position)
            if lane.first_state != FREE:
                arriving = 0.0 if k == lane.first_state else -math.inf
            if step:
                for j in range(states):
                    terms[j] = messages[(step - 1) * states + j] + _log_transition(args, chain, j + 1, k, position)
                arriving = log_sum(terms, states)
            current[k] = arriving + LN2 * densities[k] if densities[k] > -math.inf else -math.inf
        total = log_sum(current, states)
        lane.log_likelihood += total
        for k in range(states):
            messages[step * states + k] = current[k] - total
    following = lane.next_state + 0
    for step in range(lane.length - 1, -1, -1):
        position = lane.start + step
        for j in range(states):
            leaving = _log_transition(args, chain, j + 1, following, position + 1) if following != FREE else 0.0
            terms[j] = messages[step * states + j] + leaving
        if step == lane.length - 1 and following != FREE:
            lane.log_likelihood += log_sum(terms, states)
        following = _pick(terms, states, uniform(stream_of(args, chain, REDO), position, 0))
        args.paths[chain.path + position] = following


@jitted
def _log_transition(args: Arguments, chain: Record, row: int, k: int, position: int) -> float:
    cell = chain.cells + row * chain.room + k
    if args.infinite:
        is_open = args.rows[cell] > args.slices[chain.path + position]
        return math.log(max(args.rows[cell], args.slice_ceiling) * 1.0) if is_open else -math.inf
    if args.slope_count and row:
        logits = args.coefficients + ((chain.states + row) * args.coefficient_count - args.logit_count)
        covariates = args.values + ((chain.values + position) * args.feature_count - args.slope_count)
        return log_driven(logits, covariates, k + 0, chain.k + 0, args.slope_count + 0)
    return args.log_rows[cell]


@inlined
def _pick(terms: Pointer, count: int, level: float) -> int:
    total, picked = log_sum(terms, count), 0
    for index in range(count):
        share = math.exp(terms[index] - total)
        if share > 0 and level >= 0:
            picked = index
        level -= share
    return picked
