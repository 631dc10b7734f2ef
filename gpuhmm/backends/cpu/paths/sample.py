"""Step 1: draw every lane's path."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.paths.single import sample_single
from gpuhmm.backends.cpu.paths.tile import sample_tile
from gpuhmm.backends.cpu.paths.tiling import members_of
from gpuhmm.device.intrinsics import Pointer


def sample_paths(args: Arguments, item: int, scratch: Pointer) -> None:
    members, size = members_of(args, item)
    if size == 1:
        sample_single(args, args.lanes[members[0]], scratch)
    else:
        sample_tile(args, members, size, scratch)
