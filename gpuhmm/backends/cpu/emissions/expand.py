"""Expand each occupied state's log-likelihood about its parameters, along a segment of the path."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.emissions.slots import expansion_of, parameters_of
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined, jitted
from gpuhmm.device.intrinsics.listing import list_places
from gpuhmm.device.intrinsics.pointers import Floats, as_integer_vectors, as_integers, call
from gpuhmm.device.intrinsics.transposes import load_shorts, ramp
from gpuhmm.device.intrinsics.vectors import integers


def scratch_floats(emission: Specialisation, steps: int) -> int:
    return (steps + 4 * WIDTH) * (emission.feature_count + 1) if emission.expansion_count else 0


def expand_likelihood(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[args.segments[item].chain]
    for k in range(0 if chain.idle else chain.k_plus):
        call(args.expand_state, (args, item, k, k, scratch))


@inlined
def _partial(args: Arguments, chain: Record, index: int, k: int) -> Pointer:
    return args.partials + (chain.partials + (index * (chain.room + 1) + k) * args.expansion_count)


def expand_state(args: Arguments, item: int, label: int, k: int, scratch: Floats) -> float:
    """For a segment's points of one label, about state k's parameters."""
    segment = args.segments[item]
    chain = args.chains[segment.chain]
    members = as_integers(scratch)
    count = _list_members(args.paths + chain.path, segment.start + 0, segment.stop + 0, label, members)
    as_integer_vectors(members + count)[0] = integers(segment.start)
    values = args.values + chain.values * args.feature_count
    points = scratch + (count // WIDTH + 2) * WIDTH
    out = _partial(args, chain, item - chain.first_segment, k)
    return call(args.expand_points, (args, values, members, count, points, parameters_of(args, chain, k), out))


@inlined
def _list_members(path: Pointer, start: int, stop: int, label: int, members: Pointer) -> int:
    """Returns how many there are."""
    count = 0
    last = stop - (stop - start) % WIDTH
    for step in range(start, last, WIDTH):
        count += list_places(load_shorts(path + step) == label, step, members + count)
    return count + list_places((load_shorts(path + last) == label) & (ramp() < stop - last), last, members + count)


@jitted
def sum_expansion(args: Arguments, chain: Record, k: int) -> None:
    """Over the chain's segments."""
    for entry in range(args.expansion_count):
        total = 0.0
        for index in range(chain.segments):
            total += _partial(args, chain, index, k)[entry]
        expansion_of(args, chain, k)[entry] = total
