"""Merge one draw's states into regimes, with its states across the vectors."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.merging.cut import merge_draw
from gpuhmm.device.intrinsics import Pointer


def merge_states(args: Arguments, item: int, scratch: Pointer) -> None:
    merge_draw(args, args.merges[item], scratch)
