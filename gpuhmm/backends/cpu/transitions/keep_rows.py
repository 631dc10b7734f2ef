"""Keep a stationary model's rows through compaction."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.transitions.stationary import keep_compacted
from gpuhmm.device.intrinsics import Pointer


def keep_rows(args: Arguments, item: int, scratch: Pointer) -> None:
    keep_compacted(args, args.chains[item])
