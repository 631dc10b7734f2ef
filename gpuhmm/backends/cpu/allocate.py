"""Allocate a mixture's points, each by itself."""

import math

from gpuhmm.backends.cpu import family
from gpuhmm.backends.cpu.elementary import LN2, LOG2E, exp2, maximum
from gpuhmm.backends.cpu.pointers import Pointer, State, as_vectors
from gpuhmm.backends.cpu.random import PATH, stream_of, unit_floats, words
from gpuhmm.backends.cpu.single import cumulate, pick
from gpuhmm.backends.cpu.vectors import WIDTH, element, floats, integers, largest


def allocate_points(state: State, item: int, scratch: Pointer) -> None:
    lane = state.lanes[state.order[item]]
    chain = state.chains[lane.chain]
    if chain.idle:
        return
    states, groups = chain.k, family.vectors_for(chain.k)
    weights = family.pack_states(state, chain, scratch)
    work = weights + groups * WIDTH
    for k in range(groups * WIDTH):
        weights[k] = LOG2E * state.log_rows[chain.cells + k] if k < states else -math.inf
    lane.log_likelihood = 0.0
    for first in range(lane.start, lane.start + lane.length, 4):
        random, log2_scale, product = words(stream_of(state, chain, PATH), first // 4, 0, 0), 0.0, 1.0
        for position in range(first, min(first + 4, lane.start + lane.length)):
            observation, shift = state.values + (chain.values + position) * state.feature_count, floats(-math.inf)
            for group in range(groups):
                density = family.log_density(state, as_vectors(scratch) + group * state.coefficient_count, observation)
                as_vectors(work)[group] = score = density + as_vectors(weights)[group]
                shift = maximum(score, shift)
            shift = largest(shift)
            for group in range(groups):
                as_vectors(work)[group] = exp2(as_vectors(work)[group] - shift)
            total = cumulate(work, states)
            level = element(unit_floats(integers(random[position - first])), 0)
            state.paths[chain.path + position] = pick(work, states, level * total)
            log2_scale, product = log2_scale + element(shift, 0), product * total
        lane.log_likelihood += LN2 * log2_scale + math.log(product)
