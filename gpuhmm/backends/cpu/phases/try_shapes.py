"""Find what each lane's likelihood gains under its chain's proposed shape of visits.

The first lane of each tile does the work of them all.
"""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.phases.paths import score_shapes
from gpuhmm.device.intrinsics import WIDTH, Pointer
from gpuhmm.device.intrinsics.pointers import as_vectors, stack_longs


def try_shapes(args: Arguments, item: int, scratch: Pointer) -> None:
    if item % WIDTH == 0:
        score_shapes(args, item, stack_longs(WIDTH), as_vectors(scratch))
