"""Give a lane its earlier path back, if its member's proposal was refused."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.members.lanes import restore
from gpuhmm.device.intrinsics import Pointer


def restore_paths(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[args.lanes[args.order[item]].chain]
    if chain.members and not chain.idle:
        restore(args, chain, args.order[item], 0, 1)
