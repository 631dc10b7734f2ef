// The twins of gpuhmm/device/intrinsics/whole_range.py, for the densities. CUDA's own logs take three times the instructions.
#pragma once
#include "intrinsics.cuh"

namespace whole_range {
using ::cos;
using ::exp;

// Of 2·atanh(r)/r in r². An instruction can read these in place, where a literal double takes two more to load.
__constant__ double LOG_SERIES[] = {0.16837803381159233, 0.18121922828201514, 0.22223434896606797, 0.28571416016316087,
                                    0.4000000006177097,  0.6666666666655285,  2.0000000000000004};
constexpr int ROOT_HALF_BITS = 0x3FE6A09E, LEAST_NORMAL_BITS = 0x00100000, INFINITE_BITS = 0x7FF00000;  // high words

// For x = 1 + excess. Near 1 it is found from the excess, which has digits that x has lost.
__device__ inline double log_of_sum(double x, double excess) {
    const int high = __double2hiint(x), power = int(unsigned(high) - ROOT_HALF_BITS) >> 20;
    if (unsigned(high) - LEAST_NORMAL_BITS >= INFINITE_BITS - LEAST_NORMAL_BITS) return x >= 1 ? x : (x >= 0 ? -1 : 0) * infinity();
    const double above = power ? __hiloint2double(high - power * (1 << 20), __double2loint(x)) - 1 : excess;
    const double guess = __fdividef(1, above + 2), error = fma(-guess, above + 2, 1.0);
    const double ratio = above * fma(guess, fma(error, error, error), guess), square = ratio * ratio;
    double series = LOG_SERIES[0];
#pragma unroll
    for (int index = 1; index < 7; ++index) series = fma(series, square, LOG_SERIES[index]);
    return fma(ratio, series, power * 0.6931471805599453);
}

__device__ inline double log(double x) { return log_of_sum(x, x - 1); }
__device__ inline double log1p(double x) { return log_of_sum(1 + x, x); }
}  // namespace whole_range
