"""A tile's densities, with its draws across the vectors. `kernels/smoothing/forward_backward.cu` has the twin."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.device.intrinsics import Pointer, inlined
from gpuhmm.device.intrinsics.pointers import call


@inlined
def fill_densities(args: Arguments, coefficients: Pointer, k: int, values: Pointer, steps: int, out: Pointer) -> None:
    """Their log2, as [step, state]."""
    call(args.lane_densities, (args, coefficients, k, values, steps, out))
