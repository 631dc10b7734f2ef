// What the two scaled float32 filters share. docs/method.md explains why their floor leaves the draw exact.
#pragma once
#include "elementary.cuh"
#include "random.cuh"

constexpr int TOP_POWER = 80;          // each step rescales the largest message to about 2^80, far above the floor of 1
constexpr float NEAR_FLOOR = 0x1p24f;  // from here up, the floor is lost in rounding

__device__ inline float next_message(float predicted, float relative_density, int power) {
    const float likelihood = exp2f(fmaxf(relative_density, LEAST_POWER));
    return fmaf(predicted, likelihood * __int_as_float((power + 127) << 23), 1);
}

// Powers of two rescale without rounding.
__device__ inline int rescaling_power(float top) { return TOP_POWER + 127 - (__float_as_int(top) >> 23); }

// Adds one predecessor's share to a prediction. Under slices a transition is shut, or else weighs at least the ceiling.
__device__ inline float carry(const Arguments& args, float total, float message, float probability, float level) {
    if (!SLICED) return fmaf(message, probability, total);
    return probability > level ? fmaf(message, fmaxf(probability, args.slice_ceiling), total) : total;
}

// Whether a drawn state owed its place to the floor, which makes up 1 of its message.
__device__ inline bool is_phantom(const Chain& chain, int position, float message) {
    return uniform(Stream(chain, Purpose::PHANTOM), position, 0) * message < 1;
}

struct Scaling {
    double log2_scale = 0;
    float weakest = infinity();  // of the steps' largest messages

    __device__ void add(float shift, int power, float top) {
        log2_scale += shift - power;
        weakest = fminf(weakest, top);
    }

    __device__ void finish(Lane& lane, float last_total, bool phantom) const {
        const double log_likelihood = LN2 * log2_scale + log(double(last_total));
        lane.log_likelihood = log_likelihood;
        if (phantom || weakest < NEAR_FLOOR || last_total < NEAR_FLOOR || !(fabs(log_likelihood) < infinity())) lane.redo = 1;
    }
};
