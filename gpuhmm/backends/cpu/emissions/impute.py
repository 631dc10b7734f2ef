"""Complete a segment's rows, by drawing each missing cell given the row's other cells and its state."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.emissions import family
from gpuhmm.backends.cpu.emissions.slots import completed_values, parameters_of
from gpuhmm.backends.cpu.random import stream_of
from gpuhmm.backends.purposes import AUGMENT
from gpuhmm.device.intrinsics import Pointer


def impute_cells(args: Arguments, item: int, scratch: Pointer) -> None:
    segment = args.segments[item]
    chain = args.chains[segment.chain]
    stream = stream_of(args, chain, AUGMENT)
    for position in range(segment.start, segment.start if chain.idle else segment.stop):
        k = args.paths[chain.path + position]
        if k >= 0:
            row = args.values + (chain.values + position) * args.feature_count
            completed = completed_values(args, chain) + position * args.feature_count
            family.impute(
                args, row, parameters_of(args, chain, k), completed, stream, args.paths + chain.path, position
            )
