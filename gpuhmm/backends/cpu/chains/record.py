"""Where a draw is due, write a chain's scalars to the trace, and now and then its parameters to `parameter_draws`."""

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.device.intrinsics import Pointer, inlined
from gpuhmm.device.intrinsics.pointers import atomic_add


def record(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    if chain.sweep != chain.next_draw:
        return
    index = chain.recorded * args.chain_count + item
    draw = args.trace[index]
    draw.log_likelihood = 0.0
    for lane in range(chain.first_lane, chain.first_lane + chain.lanes):
        draw.log_likelihood += args.lanes[lane].log_likelihood
    draw.alpha, draw.stickiness, draw.gamma = chain.alpha, chain.stickiness, chain.gamma
    draw.k, draw.k_plus = chain.k, 0
    for k in range(chain.k):
        draw.k_plus += args.margins[chain.states + k].occupancy > 0
    args.places[index] = -1
    if chain.sweep == chain.next_keep:
        args.places[index] = _keep(args, chain)
        chain.next_keep += chain.keep_every
    chain.recorded, chain.next_draw = chain.recorded + 1, chain.next_draw + chain.draw_every


@inlined
def _keep(args: Arguments, chain: Record) -> int:
    """Copy the parameters, unpadded, and return their place. `engine/sampling/parameter_draws.py` gives the layout."""
    size, count, rows = chain.k, args.parameter_count, 1 if args.mixture else chain.k + 1
    effects = (chain.members + 1) * args.effect_count if chain.members else 0
    place = atomic_add(args.parameter_draws_length, size * (count + 1 + rows) + effects)
    target = args.parameter_draws + place
    for index in range(effects):
        target[size * (count + 1 + rows) + index] = args.effects[chain.effects + index]
    for index in range(size * count):
        target[index] = args.parameters[chain.states * count + index]
    for k in range(size):
        target[size * count + k] = args.margins[chain.states + k].occupancy
        for row in range(rows):
            target[size * (count + 1 + row) + k] = args.rows[chain.cells + row * chain.room + k]
    return place
