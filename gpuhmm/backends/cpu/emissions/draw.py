"""Draw the occupied states' parameters, then what they share, then the empty states' from the prior."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions import family
from gpuhmm.backends.cpu.emissions.slots import parameters_of, priors_of, statistics_of
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.purposes import EMISSION, SHARED
from gpuhmm.backends.transitions.numbers import state_priors, state_shared
from gpuhmm.device.intrinsics import Pointer, jitted


def draw_emissions(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    priors, shared = priors_of(args, chain)
    _draw_states(args, chain, 0, chain.k_plus + 0)
    statistics = statistics_of(args, chain, 0)
    coefficients = args.coefficients + chain.states * args.coefficient_count
    stream = stream_of(args, chain, SHARED)
    parameters = parameters_of(args, chain, 0)
    family.draw_shared(args, statistics, priors, shared, parameters, coefficients, chain.k_plus + 0, stream)
    for index in range(chain.k_plus * args.statistic_count, chain.k * args.statistic_count):
        args.statistics[chain.states * args.statistic_count + index] = 0
    _draw_states(args, chain, chain.k_plus + 0, chain.k + 0)


@jitted
def _draw_states(args: Arguments, chain: Record, start: int, stop: int) -> None:
    for k in range(start, stop):
        statistics, parameters = statistics_of(args, chain, k), parameters_of(args, chain, k)
        priors, shared = state_priors(args, chain, k), state_shared(args, chain, k)
        coefficients, stream = (
            args.coefficients + (chain.states + k) * args.coefficient_count,
            stream_of(args, chain, EMISSION),
        )
        family.draw(args, statistics, priors, shared, parameters, coefficients, stream, k, chain.k_plus + 0)
