"""Put a member's effects into one of its lanes' rows, and save and restore its path while other effects are tried."""

from gpuhmm.backends.cpu.arguments import Arguments, Chain
from gpuhmm.backends.members.effects import PRESENT, PROPOSED, table_of
from gpuhmm.device.intrinsics import inlined
from gpuhmm.device.intrinsics.pointers import row_of


@inlined
def displace(args: Arguments, chain: Chain, number: int, rank: int, threads: int) -> None:
    _write_rows(args, chain, number, PRESENT, rank, threads)


@inlined
def try_out(args: Arguments, chain: Chain, number: int, rank: int, threads: int) -> None:
    first = chain.path + args.lanes[number].start
    for step in range(rank, args.lanes[number].length, threads):
        args.earlier_paths[first + step] = args.paths[first + step]
    if rank == 0:
        args.lanes[number].earlier_likelihood = args.lanes[number].log_likelihood
    _write_rows(args, chain, number, PROPOSED, rank, threads)


@inlined
def restore(args: Arguments, chain: Chain, number: int, rank: int, threads: int) -> None:
    """If the proposal was refused. The rows are left, since they are written again before anything reads them."""
    if args.members[chain.first_member + args.lanes[number].member].accepted:
        return
    first = chain.path + args.lanes[number].start
    for step in range(rank, args.lanes[number].length, threads):
        args.paths[first + step] = args.earlier_paths[first + step]
    if rank == 0:
        args.lanes[number].log_likelihood = args.lanes[number].earlier_likelihood


@inlined
def _write_rows(args: Arguments, chain: Chain, number: int, table: int, rank: int, threads: int) -> None:
    width = args.feature_count + 0
    effects = table_of(args, chain, table) + (1 + args.lanes[number].member) * args.effect_count
    loadings = row_of(args.loadings, chain.series, args.effect_count * width)
    source = row_of(args.values, chain.source + args.lanes[number].start, width)
    target = row_of(args.values, chain.values + args.lanes[number].start, width)
    for feature in range(width):
        added = 0.0
        for effect in range(args.effect_count):
            added += effects[effect] * loadings[effect * width + feature]
        for step in range(rank, args.lanes[number].length, threads):
            target[step * width + feature] = source[step * width + feature] + added
