// Backward sampling for a group of threads.
#pragma once
#include "group.cuh"
#include "messages.cuh"

struct alignas(8) PathBlock {
    short state[4];
};

struct MessageBlock {
    Four step[4];

    __device__ MessageBlock(const Group& group, int block) {
#pragma unroll
        for (int offset = 0; offset < 4; ++offset) step[offset] = group.messages[(4 * Index(block) + offset) * WARP];
    }
};

// Running sums of the weights go within fours and then across them, as on every other route.
__device__ inline int pick(const Group& group, Four weights, float level, float& total) {
    weights[1] += weights[0], weights[2] += weights[1], weights[3] += weights[2];
    float before = 0;
    total = 0;
#pragma unroll
    for (int rank = 0; rank < GROUP; ++rank) {
        if (rank == group.rank) before = total;
        total += group.from_rank(weights[3], rank);
    }
    int passed = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) passed += before + weights[i] <= level * total;
    return min(group.sum(passed), group.states - 1);
}

// Returns the sum of the last step's messages.
__device__ inline float sample_back(const State& state, const Group& group, SharedMatrix& columns) {
    // The column is chosen by the drawn state, which registers don't allow.
#pragma unroll 4
    for (int k = 0; k <= CAPACITY; ++k)
#pragma unroll
        for (int i = 0; i < 4; ++i) {  // the extra column, of ones, follows the last step
            const int j = group.own + i;
            columns[k][threadIdx.x][i] = k < CAPACITY ? group.probability(state, j + 1, k) : j < group.states;
        }
    const Index first = group.chain.path + group.lane.start;
    const int start = group.lane.start;
    const Stream stream(state, group.chain, Purpose::PATH);
    MessageBlock coming(group, group.blocks - 1);
    Four coming_levels = load_levels(state.slices + first, min(group.blocks - 1, group.last_block));
    int following = CAPACITY;
    float following_level = 0, last_total = 0;
    for (int block = group.blocks - 1; block >= 0; --block) {
        const MessageBlock messages = coming;  // loaded a block ahead, to hide the wait
        const Four levels = coming_levels;
        coming = MessageBlock(group, max(block - 1, 0));
        coming_levels = load_levels(state.slices + first, min(max(block - 1, 0), group.last_block));
        const Words random = stream.words(start / 4 + block, 0);
        PathBlock path;
        float drawn[4];  // the drawn state's message, in the thread that owns it
#pragma unroll
        for (int offset = 3; offset >= 0; --offset) {
            const int step = 4 * block + offset;
            const bool inside = step < group.length;
            const Four column = columns[following][threadIdx.x], message = messages.step[offset];
            Four weights;
#pragma unroll
            for (int i = 0; i < 4; ++i) weights[i] = carry(state, 0, message[i], column[i], following_level);
            float total;
            const int picked = pick(group, weights, unit_float(random[offset]), total);
            if (step == group.length - 1) last_total = total;
            path.state[offset] = inside ? picked : PADDING;
            following = inside ? picked : CAPACITY;
            following_level = inside ? levels[offset] : 0;
            drawn[offset] = NEAR_FLOOR;
#pragma unroll
            for (int i = 0; i < 4; ++i)
                if (following == group.own + i) drawn[offset] = message[i];
        }
        if (group.real && group.rank == 0 && 4 * block < group.length)
            reinterpret_cast<PathBlock*>(state.paths + first)[block] = path;
        if (group.real && fminf(fminf(drawn[0], drawn[1]), fminf(drawn[2], drawn[3])) < NEAR_FLOOR)
#pragma unroll
            for (int offset = 0; offset < 4; ++offset)
                if (drawn[offset] < NEAR_FLOOR && is_phantom(state, group.chain, start + 4 * block + offset, drawn[offset]))
                    group.lane.redo = 1;
    }
    return last_total;
}
