// The twins of gpuhmm/backends/cpu/phases/lanes.py. Here a tile is one lane, and a vector is one number.
#pragma once
#include "family.cuh"
#include "team.cuh"

__device__ inline float* as_floats(float* numbers) { return numbers; }
__device__ inline int* as_integers(float* numbers) { return reinterpret_cast<int*>(numbers); }
__device__ inline int integers(int value) { return value; }
__device__ inline int with_element(int, int, int value) { return value; }
__device__ inline float largest(float value) { return value; }

template <class Lanes>
__device__ float* densities_at(const Arguments& args, Lanes lanes, const float* coefficients, int count, int step, float* work) {
    const Lane& lane = args.lanes[lanes.numbers[0]];
    const float* observation = row_of(args.values, args.chains[lane.chain].values + lane.start + step, FEATURE_COUNT);
    for (int index = 0; index < count; ++index) work[index] = log_density(coefficients + index * COEFFICIENT_COUNT, observation);
    return work;
}

template <class Lanes>
__device__ void fill_uniforms(const Arguments& args, Lanes lanes, int purpose, int first, int stop, float* out) {
    const Lane& lane = args.lanes[lanes.numbers[0]];
    const Stream stream = stream_of(args, args.chains[lane.chain], purpose);
    for (int step = first; step < stop; step += 4) {
        const Words words = stream.words((lane.start + step) / 4, 0);
        for (int offset = 0; offset < 4; ++offset) out[step - first + offset] = unit_float(words[offset]);
    }
}

template <class Lanes>
__device__ void store_block(const Arguments& args, Lanes lanes, float* states, int first, int stop) {
    const Lane& lane = args.lanes[lanes.numbers[0]];
    short* path = args.paths + args.chains[lane.chain].path + lane.start;
    for (int step = first; step < stop; ++step) path[step] = as_integers(states)[step - first];
}
