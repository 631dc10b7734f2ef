"""Draw again, in logs and with no floor, the paths that the scaled filter gave up on."""

import math

from gpuhmm.backends.cpu import family
from gpuhmm.backends.cpu.compiler import inlined
from gpuhmm.backends.cpu.elementary import LN2, log_sum
from gpuhmm.backends.cpu.pointers import Pointer, Record, State, as_doubles
from gpuhmm.backends.cpu.random import REDO, stream_of, uniform
from gpuhmm.backends.cpu.vectors import WIDTH
from gpuhmm.backends.layout import FREE


def redo_paths(state: State, item: int, scratch: Pointer) -> None:
    lane = state.lanes[state.order[item]]
    if not lane.redo:
        return
    chain = state.chains[lane.chain]
    states, groups = chain.k, family.vectors_for(chain.k)
    densities = family.pack_states(state, chain, scratch)
    terms = as_doubles(densities + groups * WIDTH)
    current = terms + states
    messages = densities + 5 * groups * WIDTH
    lane.redo, lane.log_likelihood = 0, 0.0
    for step in range(lane.length):
        position = lane.start + step
        observation = state.values + (chain.values + position) * state.feature_count
        family.fill_densities(state, scratch, groups, observation, densities)
        for k in range(states):
            arriving = _log_move(state, chain, 0, k, position)
            if lane.first_state != FREE:
                arriving = 0.0 if k == lane.first_state else -math.inf
            if step:
                for j in range(states):
                    terms[j] = messages[(step - 1) * states + j] + _log_move(state, chain, j + 1, k, position)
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
            leaving = _log_move(state, chain, j + 1, following, position + 1) if following != FREE else 0.0
            terms[j] = messages[step * states + j] + leaving
        if step == lane.length - 1 and following != FREE:
            lane.log_likelihood += log_sum(terms, states)
        following = _pick(terms, states, uniform(stream_of(state, chain, REDO), position, 0))
        state.paths[chain.path + position] = following


@inlined
def _log_move(state: State, chain: Record, row: int, k: int, position: int) -> float:
    cell = chain.cells + row * chain.room + k
    if state.infinite:
        is_open = state.rows[cell] > state.slices[chain.path + position]
        return math.log(max(state.rows[cell], state.slice_ceiling) * 1.0) if is_open else -math.inf
    return state.log_rows[cell]


@inlined
def _pick(terms: Pointer, count: int, level: float) -> int:
    total, picked = log_sum(terms, count), 0
    for index in range(count):
        share = math.exp(terms[index] - total)
        if share > 0 and level >= 0:
            picked = index
        level -= share
    return picked
