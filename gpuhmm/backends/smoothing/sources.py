"""Which states can lead to each. A larger chain has few of its transitions, so those are listed, and the rest skipped.

The list is of integers: whether it is used, then where each target's sources begin and the last's end, then those.
"""

from gpuhmm.device.intrinsics import Pointer, inlined, jitted
from gpuhmm.device.intrinsics.vectors import any_of

FEW_STATES = 6  # up to here the loops are unrolled, and skip nothing
SPARSE = 3  # the list is used if it has under one transition in so many


@inlined
def list_size(k: int) -> int:
    return 2 + 2 * k + k * k // SPARSE


@jitted
def make_list(matrix: Pointer, listed: Pointer, k: int, is_fixed: bool) -> None:
    """Of the transitions that any draw has. A matrix that isn't fixed may have any."""
    listed[0] = 0
    listed[1] = 2 + k
    for target in range(k if is_fixed else 0):
        place = listed[1 + target] + 0
        if place + k > list_size(k):
            return
        for source in range(k):
            listed[place] = source
            place += any_of(matrix[source * k + target] > 0)
        listed[2 + target] = place
    listed[0] = is_fixed


@inlined
def is_listed(listed: Pointer, k: int) -> bool:
    return k > FEW_STATES and listed[0] > 0


@inlined
def source_count(listed: Pointer, target: int, k: int) -> int:
    return listed[2 + target] - listed[1 + target] if is_listed(listed, k) else k


@inlined
def source_at(listed: Pointer, target: int, index: int, k: int) -> int:
    return listed[listed[1 + target] + index] + 0 if is_listed(listed, k) else index
