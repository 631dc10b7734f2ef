"""With the rows integrated out: draw the table counts, then α and γ, then β, then κ."""

import math

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.cpu.transitions.concentrations import update, update_stickiness
from gpuhmm.backends.cpu.transitions.terms import add_term, add_totals
from gpuhmm.backends.purposes import ALPHA, GAMMA, TABLES, WEIGHTS
from gpuhmm.backends.transitions.dirichlet import cell_number
from gpuhmm.device.intrinsics import Pointer, Stream, jitted, words
from gpuhmm.device.special import log_add
from gpuhmm.device.variates import draw_log_gamma, unit


def update_hierarchy(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    margins = args.margins + chain.states
    size = chain.k_plus + 0
    weights = stream_of(args, chain, WEIGHTS)
    all_tables = 0
    log_total = -math.inf
    for k in range(size):
        base = chain.alpha * math.exp(margins[k].log_weight)
        tables = 0
        for row in range(size + 1):
            count = args.counts[chain.cells + row * chain.room + k]
            extra = chain.stickiness if row == k + 1 else 0.0
            tables += count_tables(base, extra, count, stream_of(args, chain, TABLES), cell_number(row, k))
        margins[k].log_weight = draw_log_gamma(tables * 1.0, weights, k, 0)
        all_tables = all_tables + tables
        log_total = log_add(log_total, margins[k].log_weight)
    if args.alpha_prior.power:
        count = add_totals(args, chain, scratch, 0, chain.stickiness, 1.0)
        terms = scratch, add_term(scratch, count, 0.0, 1.0, chain.sequences, -1), all_tables
        chain.alpha = update(args, chain, terms, chain.alpha, args.alpha_prior, all_tables - size, ALPHA)
    if args.gamma_prior.power:
        terms = scratch, add_term(scratch, 0, 0.0, 1.0, all_tables, -1), size
        chain.gamma = update(args, chain, terms, chain.gamma, args.gamma_prior, size - 1, GAMMA)
    log_tail = draw_log_gamma(chain.gamma, weights, size, 0)
    log_total = log_add(log_total, log_tail)
    for k in range(size):
        margins[k].log_weight -= log_total
    margins[size].log_tail = log_tail - log_total
    update_stickiness(args, chain, scratch)


@jitted
def count_tables(base: float, extra: float, count: int, stream: Stream, number: int) -> int:
    """The sum of Bernoulli(base / (base + extra + i)) for i below `count`, in about as many steps as it has successes.

    The chances only fall, so a geometric skip at the present chance, thinned by the chance where it lands, is exact.
    """
    tables = trial = 1 if count and extra == 0 else 0
    while trial < count:
        random = words(stream, number, trial, 0)
        mass = base + extra + trial
        skip = math.log(unit(random[0])) / math.log1p(-base / mass)
        if not skip < count - trial:
            break
        tables += unit(random[1]) * (mass + int(skip)) < mass
        trial += int(skip) + 1
    return tables
