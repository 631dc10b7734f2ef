"""Move a tile's observations and states between its lanes and its vectors. `kernels/phases/lanes.cuh` has the twins."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.paths.densities import BATCH, state_densities
from gpuhmm.backends.cpu.paths.tile import load_window, store_window
from gpuhmm.backends.cpu.random import unit_floats
from gpuhmm.backends.phases.tile import BLOCK, Lanes
from gpuhmm.device.intrinsics import Pointer, floats, inlined, jitted
from gpuhmm.device.intrinsics.philox import philox
from gpuhmm.device.intrinsics.pointers import as_floats, call
from gpuhmm.device.intrinsics.vectors import integers, with_element
from gpuhmm.device.special import normal_density


@inlined
def densities_at(args: Arguments, lanes: Lanes, coefficients: Pointer, count: int, step: int, work: Pointer) -> Pointer:
    """Their log2. Steps must be asked for in order, from the start of a block."""
    batch = work + BLOCK * args.feature_count
    if step % BATCH == 0:
        _fill_batch(args, lanes, coefficients, count, step, work, batch)
    return batch + step % BATCH * count


@jitted
def _fill_batch(
    args: Arguments, lanes: Lanes, coefficients: Pointer, count: int, first: int, block: Pointer, batch: Pointer
) -> None:
    if not (args.moments or args.tile_densities):
        _fill_by_lane(args, lanes, count, first, batch)
        return
    if first % BLOCK == 0:
        load_window(args, lanes.numbers, lanes.size, block, block, first)
    values = block + first % BLOCK * args.feature_count
    if not args.moments:
        call(args.tile_densities, (args, coefficients, count, values, BATCH + 0 * count, batch))
    for step in range(BATCH if args.moments else 0):
        for k in range(count):
            batch[step * count + k] = normal_density(coefficients + 3 * k, values[step])


@inlined
def _fill_by_lane(args: Arguments, lanes: Lanes, count: int, first: int, batch: Pointer) -> None:
    """For a family whose density takes one lane at a time. Its states fit in one vector."""
    own = batch + BATCH * count
    for entry in range(BATCH * count):
        batch[entry] = floats(0)
    for index in range(lanes.size):
        lane = args.lanes[lanes.numbers[index]]
        chain = args.chains[lane.chain]
        steps = min(BATCH, lane.length - first)
        values = args.values + (chain.values + lane.start + first) * args.feature_count
        coefficients = args.coefficients + chain.states * args.coefficient_count
        state_densities(args, coefficients, count, values, steps, own + BATCH, own)
        for step in range(steps):
            for k in range(count):
                as_floats(batch + (step * count + k))[index] = as_floats(own + step)[k]


@jitted
def fill_uniforms(args: Arguments, lanes: Lanes, purpose: int, first: int, stop: int, out: Pointer) -> None:
    """For the steps of a block."""
    key_low = key_high = fours = sweeps = integers(0)
    for index in range(lanes.size):
        lane = args.lanes[lanes.numbers[index]]
        chain = args.chains[lane.chain]
        key_low = with_element(key_low, index, chain.key)
        key_high = with_element(key_high, index, chain.key >> 32)
        fours = with_element(fours, index, lane.start // 4)
        sweeps = with_element(sweeps, index, chain.sweep)
    for step in range(first, stop, 4):
        words = philox(key_low, key_high, fours + step // 4, 0, sweeps, purpose << 24)
        for offset in range(4):
            out[step - first + offset] = unit_floats(words[offset])


@inlined
def store_block(args: Arguments, lanes: Lanes, states: Pointer, first: int, stop: int) -> None:
    store_window(args, lanes.numbers, lanes.size, states, first)
