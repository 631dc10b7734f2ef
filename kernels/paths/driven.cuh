// A step's transitions where covariates drive them. Each thread works out the rows that it needs for itself.
#pragma once
#include "elementary.cuh"
#include "paths/group.cuh"
#pragma python gpuhmm.backends.transitions.driven driven_row

constexpr int DRIVEN_STATES = LOGIT_COUNT / (SLOPE_COUNT + 1);

struct DrivenRow {
    float transitions[DRIVEN_STATES + !SLOPE_COUNT] = {};

    // Padded states can't be left. Steps beyond the lane's end are ignored, so they read its last.
    __device__ DrivenRow(const Arguments& args, const Group& group, int j, int step) {
        const Index row = group.chain.values + group.lane.start + max(min(step, group.length - 1), 0);
        const float* logits = args.coefficients + (group.chain.states + j + 1) * COEFFICIENT_COUNT - LOGIT_COUNT;
        if (j < group.states) driven_row(logits, args.values + (row + 1) * FEATURE_COUNT - SLOPE_COUNT, transitions, DRIVEN_STATES, SLOPE_COUNT);
    }

    __device__ float to(int k) const { return k < DRIVEN_STATES ? transitions[k] : 0; }
    __device__ Four to_four(int k) const { return {to(k), to(k + 1), to(k + 2), to(k + 3)}; }
};
