"""Draw K from its full conditional, usually after only a few of its terms.

The draw is a weighted reservoir sample: a candidate stays until the running total passes a random threshold. The path's
probability falls as K grows, which bounds the terms to come, so the loop ends once they can't reach the threshold.
"""

import math

from gpuhmm.backends.cpu.elementary import log_add
from gpuhmm.backends.cpu.path_prior import log_cells, log_first_states, log_totals
from gpuhmm.backends.cpu.pointers import Pointer, State
from gpuhmm.backends.cpu.random import K, stream_of, uniform


def draw_k(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[state.running[item]]
    table = chain.k_plus * (state.k_max + 1)
    total = threshold = -math.inf
    for k in range(chain.k_plus, state.k_max + 1):
        log_path = log_first_states(state, chain, k)
        if state.dynamic:
            log_path += log_cells(state, chain, chain.alpha / k)
        else:
            log_path -= log_totals(state, chain, k * chain.alpha + chain.stickiness)
        total = log_add(total, state.k_weights[table + k] + log_path)
        if total > threshold:
            chain.k = k
            threshold = total - math.log(uniform(stream_of(state, chain, K), k, 0))
        if log_add(total, state.k_tails[table + k] + log_path) <= threshold:
            break
    state.sizes[state.running[item]] = chain.k
