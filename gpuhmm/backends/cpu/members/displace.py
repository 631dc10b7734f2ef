"""Write a lane's rows under its member's present effects."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.members.lanes import displace
from gpuhmm.device.intrinsics import Pointer


def displace_rows(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[args.lanes[args.order[item]].chain]
    if chain.members and not chain.idle:
        displace(args, chain, args.order[item], 0, 1)
