"""Write a chain's scalars to the trace."""

from gpuhmm.backends.cpu.pointers import Pointer, State


def record(state: State, item: int, scratch: Pointer) -> None:
    chain, draw = state.chains[state.running[item]], state.trace[state.trace_start + state.running[item]]
    draw.log_likelihood = 0.0
    for lane in range(chain.first_lane, chain.first_lane + chain.lanes):
        draw.log_likelihood += state.lanes[lane].log_likelihood
    draw.alpha, draw.stickiness, draw.gamma = chain.alpha, chain.stickiness, chain.gamma
    draw.k, draw.k_plus = chain.k, chain.k_plus
