"""Count a chain's transitions, and from them its occupied states."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined
from gpuhmm.device.intrinsics.listing import list_places
from gpuhmm.device.intrinsics.pointers import as_integers, stack_vectors
from gpuhmm.device.intrinsics.transposes import load_shorts, ramp

WINDOW = 1024  # steps whose changes of state are listed at once
WINDOW_VECTORS = WINDOW // WIDTH + 1


def tally(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    counts = args.counts + chain.cells
    room = chain.room
    rows = 1 if args.mixture else chain.k + 1
    if chain.segments == 1:  # a longer chain's segments have been counted
        clear(args, chain, counts, room)
        count_runs(args.paths + chain.path, 0, chain.span, counts, 0 if args.mixture else room)
    chain.k_plus = 0
    for k in range(chain.k):
        margin = args.margins[chain.states + k]
        margin.occupancy = 0
        for row in range(rows):
            margin.occupancy += counts[row * room + k]
        margin.label = chain.k_plus if margin.occupancy or args.in_place else -1
        chain.k_plus += margin.label >= 0


@inlined
def clear(args: Arguments, chain: Record, counts: Pointer, stride: int) -> None:
    for row in range(1 if args.mixture else chain.k + 1):
        for k in range(chain.k):
            counts[row * stride + k] = 0


@inlined
def count_runs(path: Pointer, start: int, stop: int, counts: Pointer, stride: int) -> None:
    """Count the transitions into these steps a run at a time, since adding to a count at each step would stall.

    Padding is −1, so a sequence's first state lands in the start row.
    """
    ends = as_integers(stack_vectors(WINDOW_VECTORS))
    previous = path[start - 1] if start else -1
    begun = start + 0
    for first in range(start, stop, WINDOW):
        count = 0
        for step in range(first, min(first + WINDOW, stop - 1), WIDTH):
            here = load_shorts(path + step)
            following = load_shorts(path + step + 1)
            count += list_places(
                ((here < following) | (here > following)) & (ramp() < stop - 1 - step), step, ends + count
            )
        ends[count] = stop - 1
        for index in range(count + (stop - first <= WINDOW)):
            end = ends[index]
            current = path[end]
            if current >= 0:
                counts[(previous + 1) * stride + current] += 1
                counts[(current + 1) * stride + current] += end - begun
            previous = current
            begun = end + 1
