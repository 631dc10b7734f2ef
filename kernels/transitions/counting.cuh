// A thread block counts the transitions into some steps of a path. Integer atomics give the same sums in any order.
#pragma once
#include "layout.cuh"
#include "team.cuh"

constexpr int SHARED_CELLS = 33 * 32;  // larger matrices are counted in global memory

struct Counter {
    const Arguments& args;
    const Chain& chain;
    const Team team;

    __device__ int cells() const { return (args.mixture ? 1 : chain.k + 1) * chain.k; }
    __device__ int& stored(int cell) const { return args.counts[chain.cells + cell / chain.k * chain.room + cell % chain.k]; }

    __device__ void clear() const {
        for (int cell = team.rank; cell < cells(); cell += TEAM) stored(cell) = 0;
    }

    // Padding is −1, so a sequence's first state lands in the start row.
    __device__ void count(int start, int stop, int* counts, int stride) const {
        const short* path = args.paths + chain.path;
        for (int position = start + team.rank; position < stop; position += TEAM) {
            const int current = path[position], previous = position ? path[position - 1] : PADDING;
            if (current >= 0) atomicAdd(counts + (previous + 1) * (args.mixture ? 0 : stride) + current, 1);
        }
    }

    // Adds to the chain's counts.
    __device__ void add(int start, int stop) const {
        __shared__ int nearby[SHARED_CELLS];
        if (cells() > SHARED_CELLS) return count(start, stop, &stored(0), chain.room);
        for (int cell = team.rank; cell < cells(); cell += TEAM) nearby[cell] = 0;
        team.sync();
        count(start, stop, nearby, chain.k);
        team.sync();
        for (int cell = team.rank; cell < cells(); cell += TEAM)
            if (nearby[cell]) atomicAdd(&stored(cell), nearby[cell]);
    }
};
