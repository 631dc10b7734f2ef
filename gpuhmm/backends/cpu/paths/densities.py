"""One lane's densities, with its states across the vectors."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined, jitted
from gpuhmm.device.intrinsics.pointers import as_floats, as_vectors, call

BATCH = 16  # steps whose densities are found in one call


@inlined
def vectors_for(states: int) -> int:
    return (states + WIDTH - 1) // WIDTH


@jitted
def pack_states(args: Arguments, chain: Record, packed: Pointer) -> Pointer:
    """Lay out a chain's coefficients with states across the vector, and return the first free place after them.

    Padding repeats state 0, so that it never changes the largest density.
    """
    count = args.coefficient_count
    source = args.coefficients + chain.states * count
    for k in range(vectors_for(chain.k) * WIDTH):
        for index in range(count):
            packed[(k // WIDTH * count + index) * WIDTH + k % WIDTH] = source[(k if k < chain.k else 0) * count + index]
    return as_floats(as_vectors(packed) + vectors_for(chain.k) * count)


@inlined
def densities_at(args: Arguments, lane: Record, packed: Pointer, groups: int, step: int, batch: Pointer) -> Pointer:
    """Every state's log2 density at a step. Steps must be asked for in order, and `batch` holds the next few."""
    if step % BATCH == 0:
        values = args.values + (args.chains[lane.chain].values + lane.start + step) * args.feature_count
        call(args.lane_densities, (args, packed, groups, values, min(BATCH, lane.length - step), batch))
    return batch + step % BATCH * groups * WIDTH
