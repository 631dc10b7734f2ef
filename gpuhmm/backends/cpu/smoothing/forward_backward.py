"""Filter or smooth one walk, with a draw in each element of the vectors."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.smoothing.passes import take_walk
from gpuhmm.device.intrinsics import Pointer
from gpuhmm.device.intrinsics.pointers import as_vectors


def forward_backward(args: Arguments, item: int, scratch: Pointer) -> None:
    take_walk(args, args.walks[item], as_vectors(scratch))
