// The labels that compaction gives a path.
#pragma once
#include "state.cuh"
#include "team.cuh"

__device__ inline bool has_gaps(const State& state, const Chain& chain) {
    return state.margins[chain.states + chain.k_plus - 1].label != chain.k_plus - 1;
}

__device__ inline void relabel_path(const State& state, const Chain& chain, int start, int stop, Team team) {
    short* path = state.paths + chain.path;
    const Margin* margins = state.margins + chain.states;
#pragma unroll 4
    for (int position = start + team.rank; position < stop; position += TEAM)
        if (path[position] >= 0) path[position] = margins[path[position]].label;
}
