"""Draw each state's shape and mean length of visit, given the path."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.members import alone
from gpuhmm.backends.phases.durations import update
from gpuhmm.device.intrinsics import Pointer


def update_durations(args: Arguments, item: int, scratch: Pointer) -> None:
    update(args, args.chains[item], 0, 1, alone.add_up, alone.wait)
