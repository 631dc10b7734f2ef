// Functions of logs of probabilities.
#pragma once

constexpr double LN2 = 0.6931471805599453;
constexpr double LOG2E = 1.4426950408889634;
constexpr int LEAST_POWER = -110;  // of two: the smallest factor that the scaled filter multiplies by

__device__ inline float infinity() { return __int_as_float(0x7f800000); }

__device__ inline double log_add(double left, double right) {
    const double high = fmax(left, right), low = fmin(left, right);
    return low == -infinity() ? high : high + log1p(exp(low - high));
}

// The log of the sum of exp(term(i)).
template <class Term>
__device__ double log_sum(Term term, int count) {
    double best = -infinity(), total = 0;
    for (int index = 0; index < count; ++index) best = fmax(best, term(index));
    for (int index = 0; index < count; ++index) total += exp(term(index) - best);
    return best == -infinity() ? best : best + log(total);
}

// log x(x + 1)...(x + count − 1). Not inlined, as its callers use it in many places.
inline __device__ __noinline__ double log_rising(double x, int count) {
    if (count <= 8 && x < 1e30) {
        double product = count ? x : 1;
        for (int step = 1; step < count; ++step) product *= x + step;
        return log(product);
    }
    if (x < 1e4) return lgamma(x + count) - lgamma(x);
    // Stirling's series, arranged so that the large terms cancel before they are rounded.
    const double end = x + count;
    return (x - 0.5) * log1p(count / x) + count * (log(end) - 1) + (1 / end - 1 / x) / 12;
}
