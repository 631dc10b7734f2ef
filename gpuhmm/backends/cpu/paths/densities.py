"""One lane's densities, with its states across the vectors."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.device.intrinsics import WIDTH, Pointer, inlined, jitted
from gpuhmm.device.intrinsics.pointers import as_floats, as_vectors, call

BATCH = 16  # steps whose densities are found in one call


@inlined
def vectors_for(states: int) -> int:
    return (states + WIDTH - 1) // WIDTH


@inlined
def pack_states(args: Arguments, chain: Record, packed: Pointer) -> Pointer:
    """Lay out a chain's coefficients with states across the vector, and return the first free place after them."""
    _pack(args.coefficients + chain.states * args.coefficient_count, chain.k + 0, args.coefficient_count + 0, packed)
    return as_floats(as_vectors(packed) + vectors_for(chain.k) * args.coefficient_count)


@jitted
def _pack(source: Pointer, size: int, count: int, packed: Pointer) -> None:
    """Padding repeats state 0, so that it never changes the largest density."""
    for k in range(vectors_for(size) * WIDTH):
        for index in range(count):
            packed[(k // WIDTH * count + index) * WIDTH + k % WIDTH] = source[(k if k < size else 0) * count + index]


@inlined
def state_densities(
    args: Arguments, coefficients: Pointer, k: int, values: Pointer, steps: int, packed: Pointer, out: Pointer
) -> None:
    """Their log2, as [step, state]. `kernels/merging/merge_states.cu` has the twin."""
    _pack(coefficients, k, args.coefficient_count + 0, as_floats(packed))
    call(args.lane_densities, (args, packed, vectors_for(k), values, steps, out))


@inlined
def densities_at(args: Arguments, lane: Record, packed: Pointer, groups: int, step: int, batch: Pointer) -> Pointer:
    """Every state's log2 density at a step. Steps must be asked for in order, and `batch` holds the next few."""
    if step % BATCH == 0:
        values = args.values + (args.chains[lane.chain].values + lane.start + step) * args.feature_count
        call(args.lane_densities, (args, packed, groups, values, min(BATCH, lane.length - step), batch))
    return batch + step % BATCH * groups * WIDTH
