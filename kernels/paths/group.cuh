// One thread's view of its lane, where CAPACITY / 4 neighbouring threads share a lane and own four states each.
//
// Four states a thread make each message one 16-byte access, and keep most of a thread's part of the transition
// matrix in registers. A warp steps as far as its longest lane; the other lanes' extra steps are computed and ignored.
#pragma once
#include "layout.cuh"

constexpr int WARP = 32;
constexpr int GROUP = CAPACITY / 4;
constexpr unsigned EVERYONE = ~0u;

struct alignas(16) Four {
    float value[4];
    __device__ float& operator[](int index) { return value[index]; }
    __device__ float operator[](int index) const { return value[index]; }
};

// COUNT floats: in registers if they are few, and otherwise read in place through the cache.
template <int COUNT, bool IN_REGISTERS>
struct Held {
    float copy[IN_REGISTERS ? COUNT : 1];
    const float* source;

    template <bool ALIGNED = false>
    __device__ void load(const float* from) {
        source = from;
        if constexpr (IN_REGISTERS && ALIGNED) {
#pragma unroll
            for (int index = 0; index < COUNT; index += 4) {
                const Four four = *reinterpret_cast<const Four*>(from + index);
                copy[index] = four[0], copy[index + 1] = four[1], copy[index + 2] = four[2], copy[index + 3] = four[3];
            }
        } else if constexpr (IN_REGISTERS) {
#pragma unroll
            for (int index = 0; index < COUNT; ++index) copy[index] = from[index];
        }
    }

    __device__ const float* data() const { return IN_REGISTERS ? copy : source; }
};

// Each thread's own part of the transition matrix, by rows in the filter and by columns after it.
using SharedMatrix = Four[CAPACITY + 1][WARP];

struct Group {
    const int rank, leader, place;
    Lane& lane;  // the last warp's spare groups shadow its last lane
    const Chain& chain;
    const bool active;              // the others have no steps and no states, and so write nothing but messages
    const int length, states, first_state;  // the first of this thread's four
    const int blocks, last_block;   // of four steps: how many the warp takes, and the last that this lane may read
    Four* const messages;           // [step][thread], so that a warp's accesses are contiguous

    __device__ Group(const Arguments& args, int start, int stop)
        : rank(threadIdx.x % GROUP), leader(start + blockIdx.x * (WARP / GROUP)), place(leader + threadIdx.x / GROUP),
          lane(args.lanes[args.order[min(place, stop - 1)]]), chain(args.chains[lane.chain]),
          active(place < stop && !chain.idle), length(active ? lane.length : 0), states(active ? chain.k : 0), first_state(4 * rank),
          blocks((longest(length) + 3) / 4), last_block(length / 4),
          messages(reinterpret_cast<Four*>(args.scratch + args.offsets[leader]) + threadIdx.x) {}

    __device__ static int longest(int length) {
#pragma unroll
        for (int distance = GROUP; distance < WARP; distance *= 2) length = max(length, __shfl_xor_sync(EVERYONE, length, distance));
        return length;
    }

    __device__ static float from_rank(float value, int rank) {
        return GROUP == 1 ? value : __shfl_sync(EVERYONE, value, rank, GROUP);
    }

    __device__ static float largest(float value) {
#pragma unroll
        for (int distance = 1; distance < GROUP; distance *= 2)
            value = fmaxf(value, __shfl_xor_sync(EVERYONE, value, distance));
        return value;
    }

    __device__ static int sum(int value) {
#pragma unroll
        for (int distance = 1; distance < GROUP; distance *= 2) value += __shfl_xor_sync(EVERYONE, value, distance);
        return value;
    }

    // An entry of the start row (0) or a transition row. Padded states can't be entered or left.
    __device__ float probability(const Arguments& args, int row, int k) const {
        return row <= states && k < states ? args.rows[chain.cells + row * chain.room + k] : 0;
    }
};

// A block's slice levels. The unsliced filter reads none.
__device__ inline Four load_levels(const float* slices, int block) {
    return SLICED ? reinterpret_cast<const Four*>(slices)[block] : Four{};
}
