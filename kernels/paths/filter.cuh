// The forward filter for a group of threads, with the likelihood fused in.
#pragma once
#include "family.cuh"
#include "paths/driven.cuh"
#include "paths/messages.cuh"

using Observations = Held<4 * FEATURE_COUNT, FEATURE_COUNT <= 3>;
using Coefficients = Held<COEFFICIENT_COUNT, COEFFICIENT_COUNT <= (CAPACITY <= 16 ? 16 : 4)>;

__device__ inline Scaling filter(const Arguments& args, const Group& group, SharedMatrix& later_rows) {
    Four transitions[REGISTER_ROWS];
    Coefficients coefficients[4];
    Four start, message = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int k = group.first_state + i;
        start[i] = group.lane.first_state == FREE ? group.probability(args, 0, k) : k == group.lane.first_state;
#pragma unroll
        for (int j = 0; j < CAPACITY && j < REGISTER_ROWS; ++j) transitions[j][i] = group.probability(args, j + 1, k);
#pragma unroll 1
        for (int j = REGISTER_ROWS; j < CAPACITY; ++j) later_rows[j][threadIdx.x][i] = group.probability(args, j + 1, k);
        // Padding repeats state 0, so that it never changes the largest density.
        coefficients[i].load(args.coefficients + (group.chain.states + (k < group.states ? k : 0)) * COEFFICIENT_COUNT);
    }
    const float* values = args.values + (group.chain.values + group.lane.start) * FEATURE_COUNT;
    const float* slices = args.slices + group.chain.path + group.lane.start;
    Observations coming;
    coming.load<true>(values);
    Four coming_levels = load_levels(slices, 0);
    Scaling scaling;
    int power = TOP_POWER;
    for (int block = 0; block < group.blocks; ++block) {
        const Observations observations = coming;  // loaded a block ahead, to hide the wait
        const Four levels = coming_levels;
        const int next = min(block + 1, group.last_block);
        coming.load<true>(values + Index(next) * 4 * FEATURE_COUNT);
        coming_levels = load_levels(slices, next);
#pragma unroll
        for (int offset = 0; offset < 4; ++offset) {
            const int step = 4 * block + offset;
            if (CAPACITY > REGISTER_ROWS) __syncwarp();  // stops the compiler from holding the later rows too
            Four density, predicted = {};
#pragma unroll
            for (int j = 0; j < CAPACITY; ++j) {
                const float previous = group.from_rank(message[j % 4], j / 4);
                Four row = j < REGISTER_ROWS ? transitions[j] : later_rows[j][threadIdx.x];
                if constexpr (SLOPE_COUNT > 0) row = DrivenRow(args, group, j, step - 1).to_four(group.first_state);
#pragma unroll
                for (int i = 0; i < 4; ++i) predicted[i] = carry(args, predicted[i], previous, row[i], levels[offset]);
            }
            float shift = -infinity(), top = 1;
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                if (step == 0) predicted[i] = carry(args, 0, 1, start[i], levels[0]);
                density[i] = log_density(coefficients[i].data(), observations.data() + offset * FEATURE_COUNT);
                shift = fmaxf(shift, density[i]);
            }
            shift = group.largest(shift);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                message[i] = next_message(predicted[i], density[i] - shift, power);
                top = fmaxf(top, message[i]);
            }
            group.messages[Index(step) * WARP] = message;
            top = group.largest(top);
            if (step < group.length) scaling.add(shift, power, top);
            power = rescaling_power(top);
        }
    }
    return scaling;
}
