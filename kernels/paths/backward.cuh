// Backward sampling for a group of threads.
#pragma once
#include "paths/driven.cuh"
#include "paths/messages.cuh"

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

struct Ending {
    float last_total;  // the sum of the last step's weights
    bool phantom;      // whether the path owes any state to the floor
};

__device__ inline Ending sample_back(const Arguments& args, const Group& group, SharedMatrix& columns) {
    // The column is chosen by the drawn state, which registers don't allow.
#pragma unroll 4
    for (int k = 0; k <= CAPACITY; ++k)
#pragma unroll
        for (int i = 0; i < 4; ++i) {  // the extra column, of ones, follows a sequence's last step
            const int j = group.first_state + i;
            columns[k][threadIdx.x][i] = k < CAPACITY ? group.probability(args, j + 1, k) : j < group.states;
        }
    const Index first = group.chain.path + group.lane.start;
    const int start = group.lane.start;
    const Stream stream(group.chain, Purpose::PATH);
    MessageBlock coming(group, group.blocks - 1);
    Four coming_levels = load_levels(args.slices + first, min(group.blocks - 1, group.last_block));
    const bool held = group.length && group.lane.next_state != FREE;
    const int next_state = held ? group.lane.next_state : CAPACITY;
    const float next_level = SLICED && held ? args.slices[first + group.length] : 0;
    int following = next_state, phantom = 0;
    float following_level = next_level, last_total = 0;
    for (int block = group.blocks - 1; block >= 0; --block) {
        const MessageBlock messages = coming;  // loaded a block ahead, to hide the wait
        const Four levels = coming_levels;
        coming = MessageBlock(group, max(block - 1, 0));
        coming_levels = load_levels(args.slices + first, min(max(block - 1, 0), group.last_block));
        const Words random = stream.words(start / 4 + block, 0);
        PathBlock path;
        float drawn[4];  // the drawn state's message, in the thread that owns it
#pragma unroll
        for (int offset = 3; offset >= 0; --offset) {
            const int step = 4 * block + offset;
            const bool inside = step < group.length;
            const Four message = messages.step[offset];
            Four column = columns[following][threadIdx.x], weights;
            if constexpr (SLOPE_COUNT > 0)
                for (int i = 0; i < 4 && following < CAPACITY; ++i) column[i] = DrivenRow(args, group, group.first_state + i, step).to(following);
#pragma unroll
            for (int i = 0; i < 4; ++i) weights[i] = carry(args, 0, message[i], column[i], following_level);
            float total;
            const int picked = pick(group, weights, unit_float(random[offset]), total);
            if (step == group.length - 1) last_total = total;
            path.state[offset] = inside ? picked : PADDING;
            following = inside ? picked : next_state;
            following_level = inside ? levels[offset] : next_level;
            drawn[offset] = NEAR_FLOOR;
#pragma unroll
            for (int i = 0; i < 4; ++i)
                if (inside && picked == group.first_state + i) drawn[offset] = message[i];
        }
        if (group.rank == 0 && 4 * block < group.length)
            reinterpret_cast<PathBlock*>(args.paths + first)[block] = path;
        if (fminf(fminf(drawn[0], drawn[1]), fminf(drawn[2], drawn[3])) < NEAR_FLOOR)
#pragma unroll
            for (int offset = 0; offset < 4; ++offset)
                phantom |= drawn[offset] < NEAR_FLOOR && is_phantom(group.chain, start + 4 * block + offset, drawn[offset]);
    }
    return {last_total, group.sum(phantom) > 0};
}
