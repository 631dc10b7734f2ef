"""Draw K from its full conditional, usually after only a few of its terms.

The draw is a weighted reservoir sample: a candidate stays until the running total passes a random threshold. The path's
probability falls as K grows, which bounds the terms to come, so the loop ends once they can't reach the threshold.
"""

import math

from gpuhmm.backends.cpu.elementary import log_add
from gpuhmm.backends.cpu.pointers import Pointer, State
from gpuhmm.backends.cpu.random import K, stream_of, uniform
from gpuhmm.backends.cpu.terms import FIELDS, add_cells, add_term, add_totals, evaluate
from gpuhmm.backends.cpu.vectors import WIDTH


def draw_k(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[item]
    if chain.idle:
        return
    in_k, in_inverse = scratch, scratch + 2 * FIELDS * WIDTH  # the path's terms in K, and those in 1/K
    size = add_term(in_k, 0, 0.0, state.initial, 0 if state.mixture else chain.sequences, -1)  # the first states
    cells = add_cells(state, chain, in_inverse, 0, chain.alpha) if state.dynamic else 0
    size = size if state.dynamic else add_totals(state, chain, in_k, size, chain.stickiness, chain.alpha)
    table = chain.k_plus * (state.k_max + 1)
    total = threshold = -math.inf
    for k in range(chain.k_plus, state.k_max + 1):
        log_path = evaluate(in_k, size, k * 1.0) + evaluate(in_inverse, cells, 1 / k)
        total = log_add(total, state.k_weights[table + k] + log_path)
        if total > threshold:
            chain.k = k
            threshold = total - math.log(uniform(stream_of(state, chain, K), k, 0))
        if log_add(total, state.k_tails[table + k] + log_path) <= threshold:
            break
