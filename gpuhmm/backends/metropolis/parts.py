"""Each task, over all of a family's parts that aren't conjugate. Those have a row each in the array `parts`."""

from gpuhmm.backends.layout import PART_FIELDS
from gpuhmm.backends.metropolis.moves import merge_loss, propose_parameters
from gpuhmm.backends.metropolis.update import update
from gpuhmm.device.intrinsics.compiler import inlined
from gpuhmm.device.intrinsics.philox import Stream, substream
from gpuhmm.device.intrinsics.pointers import Pointer

PLACE, PRIORS, SHARED, PARAMETERS, EXPANSIONS, SIZE, SEPARATE = range(PART_FIELDS)


@inlined
def update_parts(
    parts: Pointer,
    part_count: int,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    expansions: Pointer,
    occupied: int,
    sweep: int,
    turn: int,
    stream: Stream,
    all_parameters: int,
    block: int,
    numbers: Pointer,
    stride: int,
) -> None:
    for index in range(part_count):
        part = parts + index * PART_FIELDS
        update(
            priors + part[PRIORS],
            shared + part[SHARED],
            parameters + part[PARAMETERS],
            expansions + part[EXPANSIONS],
            occupied,
            sweep,
            turn,
            substream(stream, part[PLACE]),
            part[SIZE] + 0,
            part[SEPARATE] + 0,
            all_parameters,
            block,
            numbers,
            stride,
        )


@inlined
def move_parts(
    parts: Pointer,
    part_count: int,
    priors: Pointer,
    shared: Pointer,
    parameters: Pointer,
    expansions: Pointer,
    first: int,
    second: int,
    spare: int,
    count: int,
    stream: Stream,
    attempt: int,
    all_parameters: int,
    block: int,
) -> float:
    """`propose_parameters` after `count` passes; or for an attempt of −1, `merge_loss` with that many points."""
    total = 0.0
    for index in range(part_count):
        part = parts + index * PART_FIELDS
        prior, rate, at, expansion = (
            priors + part[PRIORS],
            shared + part[SHARED],
            parameters + part[PARAMETERS],
            expansions + part[EXPANSIONS],
        )
        size, separate = part[SIZE] + 0, part[SEPARATE] + 0
        if attempt < 0:
            total += merge_loss(
                prior, rate, at, expansion, first, second, spare, count, size, separate, all_parameters, block
            )
        else:
            total += propose_parameters(
                prior,
                rate,
                at,
                expansion,
                first,
                second,
                spare,
                count,
                substream(stream, part[PLACE]),
                attempt,
                size,
                separate,
                all_parameters,
                block,
            )
    return total
