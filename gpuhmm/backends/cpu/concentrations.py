"""Update α and κ against p(s | K, α, κ)."""

from gpuhmm.backends.cpu.compiler import jitted
from gpuhmm.backends.cpu.metropolis import metropolis
from gpuhmm.backends.cpu.pointers import Pointer, Record, State
from gpuhmm.backends.cpu.random import ALPHA, STICKINESS, stream_of
from gpuhmm.backends.cpu.rows import prior_count
from gpuhmm.backends.cpu.terms import add_cells, add_term, add_totals


def update_concentrations(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[item]
    if chain.idle:
        return
    if state.alpha_prior.power:
        slope = 1 / chain.k if state.dynamic else 1.0
        cells = add_cells(state, chain, scratch, 0, slope)
        size = add_totals(state, chain, scratch, cells, chain.stickiness, chain.k * slope)
        evidence = cells - (1 if state.mixture else chain.k_plus)  # a row's first cell comes free
        stream = stream_of(state, chain, ALPHA)
        chain.alpha = metropolis(chain.alpha, state.alpha_prior, scratch, size, 0, evidence, stream)
    update_stickiness(state, chain, scratch)


@jitted
def update_stickiness(state: State, chain: Record, terms: Pointer) -> None:
    if state.stickiness_prior.power:
        mass = chain.alpha if state.dynamic or state.infinite else chain.k * chain.alpha
        size = add_totals(state, chain, terms, 0, mass, 1.0)
        for k in range(chain.k_plus):
            weight = prior_count(state, chain, k + 2, k)  # any row but the state's own gives it without κ
            size = add_term(terms, size, weight, 1.0, state.counts[chain.cells + (k + 1) * chain.room + k], 1)
        stream = stream_of(state, chain, STICKINESS)
        chain.stickiness = metropolis(
            chain.stickiness, state.stickiness_prior, terms, size, 0, chain.k_plus - 1, stream
        )
