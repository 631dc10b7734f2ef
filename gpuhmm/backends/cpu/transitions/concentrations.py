"""Update α and κ against p(s | K, α, κ)."""

from typing import Any

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.cpu.transitions.terms import add_cells, add_term, add_totals, log_likelihood
from gpuhmm.backends.purposes import ALPHA, STICKINESS
from gpuhmm.backends.transitions.concentration import random_walk
from gpuhmm.backends.transitions.dirichlet import prior_count
from gpuhmm.device.intrinsics import Pointer, jitted


def update_concentrations(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    if args.alpha_prior.power:
        slope = 1 / chain.k if args.dynamic else 1.0
        cells = add_cells(args, chain, scratch, 0, slope)
        size = add_totals(args, chain, scratch, cells, chain.stickiness, chain.k * slope)
        evidence = cells - (1 if args.mixture else chain.k_plus)  # a row's first cell comes free
        chain.alpha = update(args, chain, (scratch, size, 0), chain.alpha, args.alpha_prior, evidence, ALPHA)
    update_stickiness(args, chain, scratch)


@jitted
def update_stickiness(args: Arguments, chain: Record, terms: Pointer) -> None:
    if args.stickiness_prior.power:
        mass = chain.alpha if args.dynamic or args.infinite else chain.k * chain.alpha
        size = add_totals(args, chain, terms, 0, mass, 1.0)
        for k in range(chain.k_plus):
            weight = prior_count(args, chain, k + 2, k, chain.k + 0)  # any row but its own gives it without κ
            size = add_term(terms, size, weight, 1.0, args.counts[chain.cells + (k + 1) * chain.room + k], 1)
        prior = args.stickiness_prior
        chain.stickiness = update(args, chain, (terms, size, 0), chain.stickiness, prior, chain.k_plus - 1, STICKINESS)


@jitted
def update(args: Arguments, chain: Record, terms: Any, x: float, prior: Record, evidence: int, purpose: int) -> float:
    return random_walk(args, chain, log_likelihood, terms, x, prior, 1.0 * evidence, stream_of(args, chain, purpose))
