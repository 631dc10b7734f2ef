"""Each task, over all of a family's parts that aren't conjugate. Those have a row each in the array `parts`."""

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.layout import PART_FIELDS
from gpuhmm.backends.metropolis.newton import PartArrays
from gpuhmm.backends.metropolis.split_merge import States, merge_loss, propose_parameters
from gpuhmm.backends.metropolis.update import update
from gpuhmm.backends.purposes import METROPOLIS
from gpuhmm.device.intrinsics import Pointer, Stream, inlined
from gpuhmm.device.intrinsics.philox import substream

PLACE, PRIORS, SHARED, PARAMETERS, EXPANSIONS, SIZE, SEPARATE = range(PART_FIELDS)


@inlined
def _part(whole: PartArrays, row: Pointer) -> PartArrays:
    return PartArrays(
        whole.priors + row[PRIORS],
        whole.shared + row[SHARED],
        whole.parameters + row[PARAMETERS],
        whole.expansions + row[EXPANSIONS],
        whole.all_parameters,
        whole.block,
        row[SIZE] + 0,
        row[SEPARATE] + 0,
    )


@inlined
def update_parts(args: Arguments, chain: Chain, whole: PartArrays) -> None:
    """Take the chain's next turn. `whole` has the arrays of the whole family."""
    for index in range(args.part_count):
        row = args.parts + index * PART_FIELDS
        stream = substream(stream_of(args, chain, METROPOLIS), row[PLACE])
        update(args, chain, _part(whole, row), chain.k_plus + 0, args.prior_stride + 0, stream)
    chain.turn += 1


@inlined
def propose_parts(
    parts: Pointer, part_count: int, whole: PartArrays, states: States, count: int, stream: Stream, attempt: int
) -> float:
    """`propose_parameters` after `count` passes; or for an attempt of −1, `merge_loss` with that many points."""
    total = 0.0
    for index in range(part_count):
        row = parts + index * PART_FIELDS
        if attempt < 0:
            total += merge_loss(_part(whole, row), states, count)
        else:
            total += propose_parameters(_part(whole, row), states, count, substream(stream, row[PLACE]), attempt)
    return total
