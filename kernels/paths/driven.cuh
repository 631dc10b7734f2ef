// A step's moves where covariates drive them. Each thread works out the rows that it needs for itself.
#pragma once
#include "elementary.cuh"
#include "paths/group.cuh"
#pragma python gpuhmm.backends.switching.driven driven_row

constexpr int DRIVEN_STATES = LOGIT_COUNT / (DRIVERS + 1);

struct DrivenRow {
    float moves[DRIVEN_STATES + !DRIVERS] = {};

    // Padded states can't be left. Steps beyond the lane's end are ignored, so they read its last.
    __device__ DrivenRow(const Arguments& args, const Group& group, int j, int step) {
        const Index row = group.chain.values + group.lane.start + max(min(step, group.length - 1), 0);
        const float* logits = args.coefficients + (group.chain.states + j + 1) * COEFFICIENT_COUNT - LOGIT_COUNT;
        if (j < group.states) driven_row(logits, args.values + (row + 1) * FEATURE_COUNT - DRIVERS, moves, DRIVEN_STATES, DRIVERS);
    }

    __device__ float to(int k) const { return k < DRIVEN_STATES ? moves[k] : 0; }
    __device__ Four to_four(int k) const { return {to(k), to(k + 1), to(k + 2), to(k + 3)}; }
};
