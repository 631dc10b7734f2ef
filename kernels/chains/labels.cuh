// The labels that compaction gives a path.
#pragma once
#include "layout.cuh"
#include "team.cuh"

__device__ inline bool has_gaps(const Arguments& args, const Chain& chain) {
    return args.margins[chain.states + chain.k_plus - 1].label != chain.k_plus - 1;
}

__device__ inline void relabel_path(const Arguments& args, const Chain& chain, int start, int stop, Team team) {
    short* path = args.paths + chain.path;
    const Margin* margins = args.margins + chain.states;
#pragma unroll 4
    for (int position = start + team.rank; position < stop; position += TEAM)
        if (path[position] >= 0) path[position] = margins[path[position]].label;
}
