// Where a chain's emissions are, and a warp's work on the expansions of its states' log-likelihoods.
#pragma once
#include "family.cuh"
#include "team.cuh"

struct Slots {
    const Arguments& args;
    const Chain& chain;

    __device__ double* statistics(int k) const { return args.statistics + (chain.states + k) * STATISTIC_COUNT; }
    __device__ double* parameters(int k) const { return args.parameters + (chain.states + k) * PARAMETER_COUNT; }
    __device__ double* expansion(int k) const { return args.expansions + (chain.states + k) * RECORD_BLOCKS * EXPANSION_COUNT; }
    __device__ double* partial(int index, int k) const { return args.partials + chain.partials + (Index(index) * (chain.room + 1) + k) * EXPANSION_COUNT; }
    __device__ const double* priors() const { return args.priors + Index(chain.series) * PRIOR_COUNT; }
    __device__ double* shared() const { return args.shared + Index(chain.number) * COLUMNS; }
    __device__ const float* values() const { return args.values + chain.values * FEATURE_COUNT; }

    // The rows that the statistics are of.
    __device__ const float* completed() const { return MOST_MISSING ? args.completed + chain.path * FEATURE_COUNT : values(); }

    // For a segment's points of one label, about state k's parameters.
    __device__ void expand_state(int index, int label, int k) const {
        const Segment& segment = args.segments[chain.first_segment + index];
        const int first = segment.start + threadIdx.x % WARP;
        expand(values(), args.paths + chain.path, parameters(k), partial(index, k), label, first, segment.stop, WARP);
    }

    // Over the chain's segments.
    __device__ void sum_expansion(int k) const {
        for (int entry = threadIdx.x % WARP; entry < EXPANSION_COUNT; entry += WARP) {
            double total = 0;
            for (int index = 0; index < chain.segments; ++index) total += partial(index, k)[entry];
            expansion(k)[entry] = total;
        }
        __syncwarp();
    }
};
