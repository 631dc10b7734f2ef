// Functions of logs of probabilities.
#pragma once
#include "whole_range.cuh"

constexpr double LN2 = 0.6931471805599453;
constexpr double LOG2E = 1.4426950408889634;
constexpr int LEAST_POWER = -110;  // of two: the smallest factor that the scaled filter multiplies by

#pragma python gpuhmm.device.special log_add

// The log of the sum of exp(term(i)).
template <class Term>
__device__ double log_sum(Term term, int count) {
    double best = -infinity(), total = 0;
    for (int index = 0; index < count; ++index) best = fmax(best, term(index));
    for (int index = 0; index < count; ++index) total += exp(term(index) - best);
    return best == -infinity() ? best : best + log(total);
}

__device__ inline double stirling_series(double inverse) {
    const double square = inverse * inverse;
    return inverse * fma(fma(fma(fma(square, 1.0 / 1188, -1.0 / 1680), square, 1.0 / 1260), square, -1.0 / 360), square, 1.0 / 12);
}

// log x(x + 1)...(x + count − 1), by Stirling's series at x + 8, with the large terms cancelled before rounding.
// It has no branch for a warp to diverge on, as lgamma has. It isn't inlined, as its callers use it in many places.
inline __device__ __noinline__ double log_rising(double x, int count) {
    const double low = x + 8, high = low + count, over_low = 1 / low, over_high = 1 / high;
    double above = 1, below = 1;
    for (int step = 0; step < 8; ++step) above *= (x + step) * over_high, below *= (x + count + step) * over_high;
    const double series = stirling_series(over_high) - stirling_series(over_low);
    return (low - 0.5) * log1p(count * over_low) + count * (log(high) - 1) + series + log(above / below);
}
