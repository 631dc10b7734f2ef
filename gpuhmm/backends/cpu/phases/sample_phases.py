"""Draw the paths of a model that has phases.

The first lane of each tile does the work of them all.
"""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.phases.paths import draw_paths
from gpuhmm.device.intrinsics import WIDTH, Pointer
from gpuhmm.device.intrinsics.pointers import as_vectors, stack_longs


def sample_phases(args: Arguments, item: int, scratch: Pointer) -> None:
    if item % WIDTH == 0:
        draw_paths(args, item, stack_longs(WIDTH), as_vectors(scratch))
