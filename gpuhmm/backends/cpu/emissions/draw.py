"""Draw the occupied states' parameters, then what they share, then the empty states' from the prior."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions import family
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.purposes import EMISSION, SHARED
from gpuhmm.device.intrinsics.compiler import jitted
from gpuhmm.device.intrinsics.pointers import Pointer


def draw_emissions(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    if chain.idle:
        return
    priors = args.priors + chain.series * args.prior_count
    shared = args.shared + item * args.columns
    _draw_states(args, chain, 0, chain.k_plus + 0, priors, shared)
    parameters, stream = args.parameters + chain.states * args.parameter_count, stream_of(args, chain, SHARED)
    family.draw_shared(args, priors, shared, parameters, args.parameter_count, chain.k_plus + 0, stream)
    for index in range(chain.k_plus * args.statistic_count, chain.k * args.statistic_count):
        args.statistics[chain.states * args.statistic_count + index] = 0
    _draw_states(args, chain, chain.k_plus + 0, chain.k + 0, priors, shared)


@jitted
def _draw_states(args: Arguments, chain: Record, start: int, stop: int, priors: Pointer, shared: Pointer) -> None:
    for k in range(start, stop):
        index = chain.states + k
        statistics = args.statistics + index * args.statistic_count
        parameters = args.parameters + index * args.parameter_count
        coefficients = args.coefficients + index * args.coefficient_count
        family.draw(args, statistics, priors, shared, parameters, coefficients, stream_of(args, chain, EMISSION), k)
