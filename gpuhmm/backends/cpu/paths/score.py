"""A lane's log-likelihood given its path, where a draw is due."""

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.backends.cpu.paths.densities import densities_at, pack_states, vectors_for
from gpuhmm.device.intrinsics import Pointer
from gpuhmm.device.intrinsics.elementary import LN2


def score_paths(args: Arguments, item: int, scratch: Pointer) -> None:
    lane = args.lanes[args.order[item]]
    chain = args.chains[lane.chain]
    if chain.idle or chain.sweep != chain.next_draw:
        return
    batch, groups, total = pack_states(args, chain, scratch), vectors_for(chain.k), 0.0
    path = args.paths + (chain.path + lane.start)
    for step in range(lane.length):
        total += densities_at(args, lane, scratch, groups, step, batch)[path[step]]
    lane.log_likelihood = LN2 * total
