// The TEAM neighbouring threads that work on one chain, lane or segment. The launch code sets TEAM for each operation.
//
// A team's size never depends on the batch, and its sums go in a fixed order, so neither do the draws.
#pragma once

constexpr int WARP = 32;
constexpr int THREADS = 128;  // a thread block

template <int SIZE>
struct TeamOf {
    static_assert(SIZE <= WARP || SIZE == THREADS, "a team is part of a warp, or a whole thread block");

    const int rank = threadIdx.x % SIZE;
    const int item = blockIdx.x * (THREADS / SIZE) + threadIdx.x / SIZE;

    __device__ unsigned mask() const {
        return SIZE >= WARP ? ~0u : ((1u << SIZE % WARP) - 1) << (threadIdx.x % WARP - rank);
    }

    __device__ void sync() const {
        if (SIZE > WARP) __syncthreads();
        else __syncwarp(mask());
    }

    // Every thread gets the same bits, since each step combines a pair in both orders.
    template <class Value, class Combine>
    __device__ Value reduce(Value value, Combine combine) const {
        for (int distance = 1; distance < SIZE && distance < WARP; distance *= 2)
            value = combine(value, __shfl_xor_sync(mask(), value, distance));
        if constexpr (SIZE > WARP) {
            __shared__ Value parts[SIZE / WARP];
            __syncthreads();
            if (rank % WARP == 0) parts[rank / WARP] = value;
            __syncthreads();
            value = parts[0];
            for (int part = 1; part < SIZE / WARP; ++part) value = combine(value, parts[part]);
        }
        return value;
    }

    __device__ unsigned earlier() const { return (1u << rank) - 1; }  // a warp's threads before this one

    template <class Value>
    __device__ Value sum(Value value) const {
        return reduce(value, [](Value left, Value right) { return left + right; });
    }
};

using Team = TeamOf<TEAM>;
