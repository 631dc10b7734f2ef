"""Draw each step's slice, uniformly below both the ceiling and the probability of the path's transition there."""

import numpy as np

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.random import stream_of, unit_floats
from gpuhmm.backends.layout import PADDING
from gpuhmm.backends.purposes import SLICE
from gpuhmm.device.intrinsics import WIDTH, Pointer, words
from gpuhmm.device.intrinsics.pointers import as_vectors
from gpuhmm.device.intrinsics.transposes import ramp

RUN = 4 * WIDTH  # steps: block b of a run serves steps b, b + 16, b + 32 and b + 48, so that words need no shuffling


def draw_slices(args: Arguments, item: int, scratch: Pointer) -> None:
    segment = args.segments[item]
    chain = args.chains[segment.chain]
    if chain.idle:
        return
    path, slices, rows = args.paths + chain.path, args.slices + chain.path, args.rows + chain.cells
    previous, room, least = path[segment.start - 1] if segment.start else PADDING, chain.room, np.float32(1)
    for first in range(segment.start // RUN * RUN, segment.stop, RUN):
        random = words(stream_of(args, chain, SLICE), ramp() + first // 4, 0, 0)
        for word in range(4):
            as_vectors(scratch)[word] = unit_floats(random[word])
        for position in range(max(first, segment.start), min(first + RUN, segment.stop)):
            current = path[position]
            if current >= 0:
                top = min(rows[(previous + 1) * room + current], args.slice_ceiling)
                slices[position] = level = scratch[position - first] * top
                least = min(least, level)
            previous = current
    segment.least_slice = least
