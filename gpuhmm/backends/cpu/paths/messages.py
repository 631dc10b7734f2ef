"""What the two scaled float32 filters share. `docs/method.md` explains why their floor leaves the draw exact."""

import math

from gpuhmm.backends.cpu.arguments import Arguments, Record
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.purposes import PHANTOM
from gpuhmm.device.intrinsics import Vector, floats, fma, inlined, jitted, where
from gpuhmm.device.intrinsics.elementary import LN2, exp2, maximum
from gpuhmm.device.intrinsics.vectors import from_bits, to_bits
from gpuhmm.device.variates import uniform

TOP_POWER = 80  # each step rescales the largest message to about 2^80, far above the floor of 1
NEAR_FLOOR = 2.0**24  # from here up, the floor is lost in rounding


@inlined
def next_message(predicted: Vector, relative_density: Vector, power: Vector) -> Vector:
    return fma(predicted, exp2(relative_density) * from_bits((power + 127) << 23), 1)


@inlined
def rescaling_power(top: Vector) -> Vector:
    """Powers of two rescale without rounding."""
    return TOP_POWER + 127 - (to_bits(top) >> 23)


@inlined
def carry(args: Arguments, total: Vector, message: Vector, probability: Vector, level: Vector) -> Vector:
    """Add one predecessor's share to a prediction. A sliced transition is shut, or weighs at least the ceiling."""
    if args.sliced:
        return where(probability > level, fma(message, maximum(probability, floats(args.slice_ceiling)), total), total)
    return fma(message, probability, total)


@jitted
def is_phantom(args: Arguments, chain: Record, position: int, message: float) -> bool:
    """Whether a drawn state owed its place to the floor, which makes up 1 of its message."""
    return uniform(stream_of(args, chain, PHANTOM), position, 0) * message < 1


@jitted
def finish_lane(lane: Record, log2_scale: float, last_total: float, weakest: float) -> None:
    lane.log_likelihood = LN2 * log2_scale + math.log(last_total)
    if weakest < NEAR_FLOOR or last_total < NEAR_FLOOR or not math.isfinite(lane.log_likelihood):
        lane.redo = 1
