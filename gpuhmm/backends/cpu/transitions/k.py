"""Draw K from its full conditional, usually after only a few of its terms.

The draw is a weighted reservoir sample: a candidate stays until the running total passes a random threshold. The path's
probability falls as K grows, which bounds the terms to come, so the loop ends once they can't reach the threshold.
"""

import math

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.cpu.transitions.terms import FIELDS, add_cells, add_term, add_totals, evaluate
from gpuhmm.backends.purposes import K
from gpuhmm.device.intrinsics import WIDTH, Pointer
from gpuhmm.device.special import log_add
from gpuhmm.device.variates import uniform


def draw_k(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    in_k = scratch  # the path's terms in K
    in_inverse = scratch + 2 * FIELDS * WIDTH  # and those in 1/K
    size = add_term(in_k, 0, 0.0, args.initial, 0 if args.mixture else chain.sequences, -1)  # the first states
    size = add_term(in_k, size, 1.0 - chain.named, 1.0, chain.named, -1)  # named states have only one labelling
    cells = add_cells(args, chain, in_inverse, 0, chain.alpha) if args.dynamic else 0
    size = size if args.dynamic else add_totals(args, chain, in_k, size, chain.stickiness, chain.alpha)
    table = chain.k_plus * (args.k_max + 1)
    total = threshold = -math.inf
    for k in range(chain.k_plus, args.k_max + 1):
        log_path = evaluate(in_k, size, k * 1.0) + evaluate(in_inverse, cells, 1 / k)
        total = log_add(total, args.k_weights[table + k] + log_path)
        if total > threshold:
            chain.k = k
            threshold = total - math.log(uniform(stream_of(args, chain, K), k, 0))
        if log_add(total, args.k_tails[table + k] + log_path) <= threshold:
            break
