"""Keep a stationary model's rows through compaction."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.transitions.stationary import keep_compacted
from gpuhmm.device.intrinsics import Pointer


def keep_rows(args: Arguments, item: int, scratch: Pointer) -> None:
    if not args.chains[item].idle:
        keep_compacted(args, args.chains[item])
