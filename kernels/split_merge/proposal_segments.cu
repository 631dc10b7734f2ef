// Does the task that each long chain's attempt to split or merge has set, a warp to a segment.
#include "split_merge/tasks.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, 1) proposal_segments(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const int number = args.segments[team.item].chain;
    if (args.proposals[number].task == NOTHING) return;
    Chain chain = args.chains[number];
    const Sides sides{{args, chain, team}, args.proposals[number]};
    // The segments that are dealt together lie halfway between those dealt before, so no two are neighbours.
    const int index = team.item - sides.chain.first_segment, distance = sides.distance_from_anchor(index);
    if (sides.proposal.task != DEAL || (distance & -distance) == sides.proposal.stride) do_task(sides, index);
}
