// A segment's part of the task that its chain's attempt to split or merge has set.
#pragma once
#include "split_merge/deal.cuh"

__device__ inline void do_task(const Sides& sides, int index) {
    const Proposal& proposal = sides.proposal;
    if (proposal.task == DEAL) return Deal(sides, index).run();
    if (EXPANSION_COUNT && proposal.task == EXPAND) {
#pragma unroll 1
        for (int side = 0; side < 2; ++side) sides.slots().expand_state(index, side ? proposal.second : proposal.first, sides.chain.k_plus + 1 + side);
        return;
    }
    Segment& segment = sides.segment(index);
    short* path = sides.args.paths + sides.chain.path + segment.start;
    const int steps = segment.stop - segment.start, whole = sides.whole(), gone = max(proposal.first, proposal.second);
    if (proposal.task == RELABEL)
        return sides.each(steps, [&](int step) { path[step] = path[step] == gone ? whole : path[step] == proposal.last ? gone : path[step]; });
    int members = 0;
    sides.each(steps, [&](int step) { members += path[step] == (sides.is_split() ? proposal.first : proposal.second); });
    members = sides.team.sum(members);
    if (sides.team.rank == 0) segment.members = members;
}
