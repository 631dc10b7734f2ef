"""Take a turn of the Metropolis update of the parameters that aren't conjugate."""

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.emissions.expand import sum_expansion
from gpuhmm.backends.cpu.emissions.slots import expansion_of, parameters_of, priors_of
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.metropolis.newton import PartArrays
from gpuhmm.backends.metropolis.parts import propose_parts, update_parts
from gpuhmm.backends.metropolis.split_merge import States
from gpuhmm.backends.purposes import PROPOSAL
from gpuhmm.device.intrinsics import Pointer, inlined


def update_parameters(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    for k in range(chain.k_plus):
        sum_expansion(args, chain, k)
    update_parts(args, chain, _arrays(args, chain))


def metropolis(args: Arguments, number: int, first: int, second: int, count: int, attempt: int) -> float:
    """The proposals call this through its address, so that it is compiled only where a family needs it."""
    chain = args.chains[number]
    states = States(first, second, chain.k_plus + 0)
    stream = stream_of(args, chain, PROPOSAL)
    return propose_parts(args.parts, args.part_count, _arrays(args, chain), states, count, stream, attempt)


@inlined
def _arrays(args: Arguments, chain: Chain) -> PartArrays:
    priors, shared = priors_of(args, chain)
    parameters = parameters_of(args, chain, 0)
    expansions = expansion_of(args, chain, 0)
    return PartArrays(priors, shared, parameters, expansions, args.parameter_count + 0, args.expansion_count + 0, 0, 0)
