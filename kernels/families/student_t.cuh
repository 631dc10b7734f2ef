// Student-t emissions. gpuhmm/emissions/student_t.py gives the layouts.
#pragma once
#include "families/normal_prior.cuh"

enum { DF = NORMAL_FIELDS, FIXED_PRECISION };

__device__ inline float log_density(const float* coefficients, const float* observation) {
    const float value = observation[0], distance = fmaf(value, coefficients[0], coefficients[1]);
    return value == value ? coefficients[2] - coefficients[3] * log2f(fmaf(distance, distance, 1)) : 0;
}

__device__ inline void accumulate(double* statistics, Share share, const float* observation, const double* parameters,
                                  const double* prior, Stream stream, int position) {
    const double value = observation[0], gap = value - parameters[0];
    if (share.rank || value != value) return;
    const double rate = 0.5 * (prior[DF] + parameters[1] * (gap * gap));
    const double weight = exp(log_gamma(0.5 * (prior[DF] + 1), stream, position, 0)) / rate;
    statistics[0] += 1, statistics[1] += weight, statistics[2] += weight * value, statistics[3] += weight * value * value;
}

__device__ inline void draw(double* sums, const double* prior, const double* shared, double* parameters,
                            float* coefficients, Stream stream, int k) {
    double precision = prior[FIXED_PRECISION];
    if (precision == 0)
        precision = draw_precision(sums[0], sums[1], sums[2], sums[3], parameters[0], prior, shared[0], stream, k, 0);
    const double location = draw_mean(sums[1], sums[2], precision, prior, stream, k, 0);
    parameters[0] = location, parameters[1] = precision;
    const double slope = sqrt(precision / prior[DF]);
    coefficients[0] = slope, coefficients[1] = -slope * location, coefficients[3] = 0.5 * (prior[DF] + 1);
    coefficients[2] = 0.5 * LOG2E * (log(precision) - prior[ROUNDING] * precision);
}

__device__ inline double shared_term(const double* parameters, int) { return parameters[1]; }
