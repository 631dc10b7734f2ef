"""Hold a chain whose new K has outgrown its slot or block, and let it go on once the scheduler has made room."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.layout import FINISHED, SWEEPING, WAITING
from gpuhmm.device.intrinsics import Pointer


def check_room(args: Arguments, item: int, scratch: Pointer) -> None:
    chain = args.chains[item]
    if chain.idle != FINISHED:
        needed = max(chain.k, chain.kept)  # under a stationary start the new K may yet be refused
        chain.peak = max(chain.peak, needed)
        chain.idle = WAITING if needed > chain.limit else SWEEPING
