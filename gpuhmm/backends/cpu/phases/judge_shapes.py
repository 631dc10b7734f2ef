"""Accept or refuse the shape of visits that was proposed for a chain."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.phases.durations import judge
from gpuhmm.device.intrinsics import Pointer


def judge_shapes(args: Arguments, item: int, scratch: Pointer) -> None:
    judge(args, args.chains[item])
