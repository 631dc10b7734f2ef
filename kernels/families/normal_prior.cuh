// The prior on a mean and a variance for each column, which the continuous families share.
#pragma once

// The mean's prior has a weight or a precision, and the other is 0. ROUNDING is the variance of a rounding error.
enum { MEAN = FIRST_OWN, MEAN_WEIGHT, MEAN_PRECISION, ROUNDING, NORMAL_FIELDS };

// Given weighted sums of the values and their squares: with the mean integrated out, or else given it.
__device__ inline double draw_precision(double count, double weight, double total, double squares, double mean,
                                        const double* prior, double scale, Stream stream, int k, int column) {
    if (prior[MEAN_WEIGHT] > 0) {
        mean = weight > 0 ? total / weight : 0;
        const double gap = mean - prior[MEAN];
        squares += prior[MEAN_WEIGHT] * weight / (prior[MEAN_WEIGHT] + weight) * (gap * gap);
    }
    const double residual = weight > 0 ? fmax(squares - mean * (2 * total - weight * mean), 0.0) : 0;
    const double rate = scale + 0.5 * (residual + count * prior[ROUNDING]);
    return exp(log_gamma(prior[SHAPE] + 0.5 * count, stream, k, 2 * column)) / rate;
}

__device__ inline double draw_mean(double weight, double total, double precision, const double* prior, Stream stream,
                                   int k, int column) {
    const double prior_precision = prior[MEAN_PRECISION] + prior[MEAN_WEIGHT] * precision;
    const double certainty = prior_precision + weight * precision;
    const double centre = (prior_precision * prior[MEAN] + total * precision) / certainty;
    return centre + normal(stream, k, 2 * column + 1) / sqrt(certainty);
}
