// Poisson emissions. gpuhmm/emissions/poisson.py gives the layouts, and the reason for them.
#pragma once

__device__ inline float log_density(const float* coefficients, const float* observation) {
    const float count = observation[0];
    const float log_ratio = (coefficients[1] - observation[1]) + (coefficients[2] - observation[2]);
    return count == count ? fmaf(count, log_ratio, (count - coefficients[0]) * float(LOG2E)) : 0;
}

__device__ inline void accumulate(double* statistics, Share share, const float* observation, const double*,
                                  const double*, Stream, int) {
    if (share.rank == 0 && observation[0] == observation[0]) statistics[0] += 1, statistics[1] += observation[0];
}

__device__ inline void set_intensity(double log_intensity, double* parameters, float* coefficients) {
    const float rounded = parameters[0] = exp(log_intensity);
    // The log must be that of the rounded intensity, or their errors would not cancel.
    const double log2_intensity = LOG2E * (rounded > 1 ? log(double(rounded)) : log_intensity);
    coefficients[0] = rounded, coefficients[1] = log2_intensity, coefficients[2] = log2_intensity - coefficients[1];
}

__device__ inline void draw(double* statistics, const double* prior, const double* shared, double* parameters,
                            float* coefficients, Stream stream, int k) {
    set_intensity(log_gamma(prior[SHAPE] + statistics[1], stream, k, 0) - log(shared[0] + statistics[0]), parameters, coefficients);
}

__device__ inline double shared_term(const double* parameters, int) { return parameters[0]; }

__device__ inline double log_marginal(const double* statistics, const double* prior, const double* shared, double*) {
    const double shape = prior[SHAPE] + statistics[1], rate = shared[0] + statistics[0];
    return lgamma(shape) - lgamma(prior[SHAPE]) + prior[SHAPE] * log(shared[0]) - shape * log(rate);
}

__device__ inline void estimate(double* statistics, const double* prior, const double* shared, double* work, float* coefficients) {
    set_intensity(log((prior[SHAPE] + statistics[1]) / (shared[0] + statistics[0])), work, coefficients);
}
