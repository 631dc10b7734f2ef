// A segment's part of the task that its chain's attempt to split or merge has set.
#pragma once
#include "moves/deal.cuh"

__device__ inline void do_task(const Sides& sides, int index) {
    const Move& move = sides.move;
    if (move.task == DEAL) return Deal(sides, index).run();
    if (EXPANSION_COUNT && move.task == EXPAND) {
#pragma unroll 1
        for (int side = 0; side < 2; ++side) sides.slots().expand_state(index, side ? move.second : move.first, sides.chain.k_plus + 1 + side);
        return;
    }
    Segment& segment = sides.segment(index);
    short* path = sides.args.paths + sides.chain.path + segment.start;
    const int steps = segment.stop - segment.start, whole = sides.whole(), gone = max(move.first, move.second);
    if (move.task == RELABEL)
        return sides.each(steps, [&](int step) { path[step] = path[step] == gone ? whole : path[step] == move.last ? gone : path[step]; });
    int members = 0;
    sides.each(steps, [&](int step) { members += path[step] == (sides.is_split() ? move.first : move.second); });
    members = sides.team.sum(members);
    if (sides.team.rank == 0) segment.members = members;
}
