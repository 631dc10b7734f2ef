"""Update α and κ against p(s | K, α, κ)."""

from gpuhmm.backends.cpu.elementary import log_rising
from gpuhmm.backends.cpu.metropolis import metropolis
from gpuhmm.backends.cpu.path_prior import log_cells, log_totals, used_cells
from gpuhmm.backends.cpu.pointers import Pointer, Record, State
from gpuhmm.backends.cpu.random import ALPHA, STICKINESS, stream_of
from gpuhmm.backends.cpu.rows import prior_count


def update_concentrations(state: State, item: int, scratch: Pointer) -> None:
    chain = state.chains[state.running[item]]
    evidence = used_cells(state, chain) - (1 if state.mixture else chain.k_plus)  # a row's first cell comes free
    chain.alpha = _update_alpha(state, chain, chain.alpha, state.alpha_prior, evidence, stream_of(state, chain, ALPHA))
    stream = stream_of(state, chain, STICKINESS)
    chain.stickiness = update_stickiness(
        state, chain, chain.stickiness, state.stickiness_prior, chain.k_plus - 1, stream
    )


@metropolis
def _update_alpha(state: State, chain: Record, alpha: float) -> float:
    weight = alpha / chain.k if state.dynamic else alpha
    return log_cells(state, chain, weight) - log_totals(state, chain, chain.k * weight + chain.stickiness)


@metropolis
def update_stickiness(state: State, chain: Record, stickiness: float) -> float:
    total = 0.0
    for k in range(chain.k_plus):
        # Any transition row but the state's own gives its prior count without κ.
        weight = prior_count(state, chain, k + 2, k)
        total += log_rising(weight + stickiness, state.counts[chain.cells + (k + 1) * chain.room + k])
    mass = chain.alpha if state.dynamic or state.infinite else chain.k * chain.alpha
    return total - log_totals(state, chain, mass + stickiness)
