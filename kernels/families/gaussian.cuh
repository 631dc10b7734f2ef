// Gaussian emissions with independent columns. gpuhmm/emissions/gaussian.py gives the layouts.
#pragma once
#include "families/normal_prior.cuh"

__device__ inline float log_density(const float* coefficients, const float* observation) {
    float total = 0;
    for (int column = 0; column < COLUMNS; ++column) {
        const float value = observation[column], *own = coefficients + 3 * column;
        const float distance = fmaf(value, own[0], own[1]);
        const float density = value == value ? fmaf(-distance, distance, own[2]) : 0;
        total = column ? total + density : density;
    }
    return total;
}

__device__ inline void accumulate(double* statistics, Share share, const float* observation, const double*,
                                  const double*, Stream, int) {
    for (int column = share.rank; column < COLUMNS; column += share.size) {
        const double value = observation[column];
        double* own = statistics + 3 * column;
        if (value == value) own[0] += 1, own[1] += value, own[2] += value * value;
    }
}

__device__ inline void set_coefficients(float* own, double mean, double precision, const double* prior) {
    const double slope = sqrt(0.5 * LOG2E * precision);
    own[0] = slope, own[1] = -slope * mean, own[2] = 0.5 * LOG2E * (log(precision) - prior[ROUNDING] * precision);
}

__device__ inline void draw(double* statistics, const double* priors, const double* shared, double* parameters,
                            float* coefficients, Stream stream, int k) {
    for (int column = 0; column < COLUMNS; ++column) {
        const double *sums = statistics + 3 * column, *prior = priors + column * PRIOR_COUNT;
        double* own = parameters + 2 * column;
        const double precision =
            draw_precision(sums[0], sums[0], sums[1], sums[2], own[0], prior, shared[column], stream, k, column);
        const double mean = draw_mean(sums[0], sums[1], precision, prior, stream, k, column);
        own[0] = mean, own[1] = precision;
        set_coefficients(coefficients + 3 * column, mean, precision, prior);
    }
}

__device__ inline double shared_term(const double* parameters, int column) { return parameters[2 * column + 1]; }

// The mean's weight, and the variance's shape and scale.
struct Posterior {
    double weight, shape, scale;

    __device__ Posterior(const double* sums, const double* prior, double prior_scale)
        : weight(prior[MEAN_WEIGHT] + sums[0]), shape(prior[SHAPE] + 0.5 * sums[0]) {
        const double mean = sums[0] ? sums[1] / sums[0] : 0, gap = mean - prior[MEAN];
        const double squares = fmax(sums[2] - mean * sums[1], 0.0) + prior[MEAN_WEIGHT] * sums[0] / weight * (gap * gap);
        scale = prior_scale + 0.5 * (squares + sums[0] * prior[ROUNDING]);
    }
};

__device__ inline double log_marginal(const double* statistics, const double* priors, const double* shared, double*) {
    double total = 0;
    for (int column = 0; column < COLUMNS; ++column) {
        const double* prior = priors + column * PRIOR_COUNT;
        const Posterior own(statistics + 3 * column, prior, shared[column]);
        total += lgamma(own.shape) - lgamma(prior[SHAPE]) + 0.5 * log(prior[MEAN_WEIGHT] / own.weight);
        total += prior[SHAPE] * log(shared[column]) - own.shape * log(own.scale);
    }
    return total;
}

__device__ inline void estimate(double* statistics, const double* priors, const double* shared, double*, float* coefficients) {
    for (int column = 0; column < COLUMNS; ++column) {
        const double *sums = statistics + 3 * column, *prior = priors + column * PRIOR_COUNT;
        const Posterior own(sums, prior, shared[column]);
        const double mean = (prior[MEAN_WEIGHT] * prior[MEAN] + sums[1]) / own.weight;
        set_coefficients(coefficients + 3 * column, mean, own.shape * own.weight / (own.scale * (own.weight + 1)), prior);
    }
}
