"""Take a turn of the Metropolis update of the parameters that aren't conjugate."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.emissions.expand import sum_expansion
from gpuhmm.backends.cpu.emissions.slots import expansion_of, parameters_of, priors_of
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.metropolis.parts import move_parts, update_parts
from gpuhmm.backends.purposes import METROPOLIS, PROPOSAL
from gpuhmm.backends.switching.numbers import number_place
from gpuhmm.device.intrinsics.pointers import Pointer


def update_parameters(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    if chain.idle:
        return
    for k in range(chain.k_plus):
        sum_expansion(args, chain, k)
    priors, shared = priors_of(args, chain)
    update_parts(
        args.parts,
        args.part_count,
        priors,
        shared,
        parameters_of(args, chain, 0),
        expansion_of(args, chain, 0),
        chain.k_plus + 0,
        chain.sweep + 0,
        chain.turn + 0,
        stream_of(args, chain, METROPOLIS),
        args.parameter_count + 0,
        args.expansion_count + 0,
        number_place(args, chain, 0),
        args.prior_stride + 0,
    )
    chain.turn += 1


def metropolis(args: Arguments, number: int, first: int, second: int, count: int, attempt: int) -> float:
    """The moves call this through its address, so that it is compiled only where a family needs it."""
    chain = args.chains[number]
    priors, shared = priors_of(args, chain)
    return move_parts(
        args.parts,
        args.part_count,
        priors,
        shared,
        parameters_of(args, chain, 0),
        expansion_of(args, chain, 0),
        first,
        second,
        chain.k_plus + 0,
        count,
        stream_of(args, chain, PROPOSAL),
        attempt,
        args.parameter_count + 0,
        args.expansion_count + 0,
    )
