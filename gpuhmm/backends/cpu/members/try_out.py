"""Save a lane's path, and write its rows under the effects that were proposed."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.members.lanes import try_out
from gpuhmm.device.intrinsics import Pointer


def try_effects(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[args.lanes[args.order[item]].chain]
    if chain.members and not chain.idle:
        try_out(args, chain, args.order[item], 0, 1)
