"""Draw how far a chain's members differ, and propose new effects for them."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.members import alone
from gpuhmm.backends.members.effects import propose
from gpuhmm.device.intrinsics import Pointer


def propose_effects(args: Arguments, item: int, scratch: Pointer) -> None:
    if args.chains[item].members:
        propose(args, args.chains[item], 0, 1, alone.add_up, alone.wait)
