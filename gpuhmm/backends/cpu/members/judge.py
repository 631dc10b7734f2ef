"""Accept or refuse the effects that were proposed for a chain's members."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.members import alone
from gpuhmm.backends.members.effects import judge
from gpuhmm.device.intrinsics import Pointer


def judge_effects(args: Arguments, item: int, scratch: Pointer) -> None:
    if args.chains[item].members:
        judge(args, args.chains[item], 0, 1, alone.add_up, alone.wait)
