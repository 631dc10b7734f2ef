"""Allocate a mixture's points, each by itself."""

import math

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.paths.densities import densities_at, pack_states, vectors_for
from gpuhmm.backends.cpu.paths.single import cumulate, pick
from gpuhmm.backends.cpu.random import stream_of, unit_floats
from gpuhmm.backends.purposes import PATH
from gpuhmm.device.intrinsics import WIDTH, Pointer, floats, words
from gpuhmm.device.intrinsics.elementary import LN2, LOG2E, exp2, maximum
from gpuhmm.device.intrinsics.pointers import as_vectors
from gpuhmm.device.intrinsics.vectors import element, integers, largest


def allocate_points(args: Arguments, item: int, scratch: Pointer) -> None:
    lane = args.lanes[args.order[item]]
    chain = args.chains[lane.chain]
    if chain.idle:
        return
    states, groups = chain.k, vectors_for(chain.k)
    weights = pack_states(args, chain, scratch)
    work = weights + groups * WIDTH
    for k in range(groups * WIDTH):
        weights[k] = LOG2E * args.log_rows[chain.cells + k] if k < states else -math.inf
    lane.log_likelihood = 0.0
    for first in range(lane.start, lane.start + lane.length, 4):
        random, log2_scale, product = words(stream_of(args, chain, PATH), first // 4, 0, 0), 0.0, 1.0
        for position in range(first, min(first + 4, lane.start + lane.length)):
            densities = densities_at(args, lane, scratch, groups, position - lane.start, work + groups * WIDTH)
            shift = floats(-math.inf)
            for group in range(groups):
                as_vectors(work)[group] = score = as_vectors(densities)[group] + as_vectors(weights)[group]
                shift = maximum(score, shift)
            shift = largest(shift)
            for group in range(groups):
                as_vectors(work)[group] = exp2(as_vectors(work)[group] - shift)
            total = cumulate(work, states)
            level = element(unit_floats(integers(random[position - first])), 0)
            args.paths[chain.path + position] = pick(work, states, level * total)
            log2_scale, product = log2_scale + element(shift, 0), product * total
        lane.log_likelihood += LN2 * log2_scale + math.log(product)
