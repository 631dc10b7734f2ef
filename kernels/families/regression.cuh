// Gaussian regression on a constant and lags, with a full covariance. gpuhmm/emissions/regression.py gives the layouts.
//
// Integrating out a row's missing cells takes local memory, which is sized by the data's MOST_MISSING in such a row.
#pragma once
#include "families/normal_prior.cuh"
#include "triangular.cuh"

enum { LAG_WEIGHT = NORMAL_FIELDS };
constexpr int WIDTH = FEATURE_COUNT + 1, REGRESSORS = WIDTH - COLUMNS;
#ifdef WHOLE_ROWS
constexpr bool PARTIAL_ROWS = false;
#else
constexpr bool PARTIAL_ROWS = MOST_MISSING > 0;
#endif
constexpr double BASE_TWO = 0.8493218002880191;  // the square root of LOG2E / 2

__device__ inline int count_missing(const float* observation) {
    if (!PARTIAL_ROWS) return observation[FEATURE_COUNT - 1] == observation[FEATURE_COUNT - 1] ? 0 : COLUMNS;
    int missing = 0;
    for (int index = REGRESSORS - 1; index < FEATURE_COUNT; ++index) missing += observation[index] != observation[index];
    return missing;
}

// |W·v|² as a quadratic in the missing cells, factored: see `cholesky`.
template <class Real>
__device__ void factor_gap(const Real* whitening, const float* observation, int missing, double* factor) {
    double terms[MOST_MISSING + 1];
    for (int index = 0; index < triangle(missing + 1); ++index) factor[index] = 0;
#pragma unroll 1
    for (int column = 0; column < COLUMNS; ++column) {
        const Real* row = whitening + column * WIDTH;
        double known = row[0];
        for (int index = 0, found = 0; index < FEATURE_COUNT; ++index) {
            if (observation[index] == observation[index]) known += double(row[index + 1]) * observation[index];
            else terms[found++] = row[index + 1];
        }
        terms[missing] = known;
        for (int i = 0; i <= missing; ++i)
            for (int j = 0; j <= i; ++j) factor[triangle(i) + j] += terms[i] * terms[j];
    }
    cholesky(factor, missing, missing + 1);
}

inline __device__ __noinline__ float marginal_density(const float* coefficients, const float* observation, int missing) {
    double factor[triangle(MOST_MISSING + 1)];
    factor_gap(coefficients, observation, missing, factor);
    double marginal = coefficients[COLUMNS * WIDTH] - factor[triangle(missing + 1) - 1];
    for (int i = 0; i < missing; ++i) marginal -= log2(factor[triangle(i) + i] / BASE_TWO);
    return marginal;
}

__device__ inline float log_density(const float* coefficients, const float* observation) {
    const int missing = count_missing(observation);
    if (missing == COLUMNS) return 0;
    if (PARTIAL_ROWS && missing) return marginal_density(coefficients, observation, missing);
    float density = coefficients[COLUMNS * WIDTH];
#pragma unroll 1
    for (int column = 0; column < COLUMNS; ++column) {
        const float* row = coefficients + column * WIDTH;
        float distance = row[0];
#pragma unroll 4
        for (int index = 0; index < REGRESSORS + column; ++index) distance = fmaf(row[index + 1], observation[index], distance);
        density -= distance * distance;
    }
    return density;
}

// Missing cells are drawn given the others, for this sum alone. Each thread draws the same ones.
__device__ inline void accumulate(double* statistics, Share share, const float* observation, const double* parameters,
                                  const double*, Stream stream, int position) {
    const int missing = count_missing(observation);
    if (missing == COLUMNS) return;
    double factor[triangle(MOST_MISSING + 1)], filled[PARTIAL_ROWS ? COLUMNS : 1];
    if (PARTIAL_ROWS && missing) {
        double* drawn = factor + triangle(missing);
        factor_gap(parameters, observation, missing, factor);
        for (int i = 0; i < missing; ++i) drawn[i] = normal(stream, position, i) - drawn[i];
        solve_transposed(factor, missing, drawn);
        for (int column = 0; column < COLUMNS; ++column)
            if (observation[REGRESSORS - 1 + column] != observation[REGRESSORS - 1 + column]) filled[column] = *drawn++;
    }
    const auto whole = [&](int index) {
        const double value = index ? observation[index - 1] : 1;
        return !PARTIAL_ROWS || value == value ? value : filled[index - REGRESSORS];
    };
    for (int entry = share.rank, i = 0, j = entry; entry < STATISTIC_COUNT; entry += share.size, j += share.size) {
        while (j > i) j -= ++i;
        statistics[entry] += whole(i) * whole(j);
    }
}

__device__ inline double precision_between(const double* parameters, int i, int j) {
    double total = 0;
    for (int column = max(i, j); column < COLUMNS; ++column)
        total += parameters[column * WIDTH + REGRESSORS + i] * parameters[column * WIDTH + REGRESSORS + j];
    return total;
}

__device__ inline double shared_term(const double* parameters, int column) {
    return precision_between(parameters, column, column);
}

// The mean's prior acts as a weighted observation at which the lags and the values all equal that mean.
__device__ inline void add_prior(double* sums, const double* priors, const double* shared, double count) {
    sums[0] += priors[MEAN_WEIGHT];
#pragma unroll 1
    for (int i = 1; i < WIDTH; ++i) {
        double* row = sums + triangle(i);
        const double *prior = priors + (i - 1) % COLUMNS * PRIOR_COUNT, weighted = priors[MEAN_WEIGHT] * prior[MEAN];
        row[0] += weighted;
        for (int j = 1; j <= i; ++j) row[j] += weighted * priors[(j - 1) % COLUMNS * PRIOR_COUNT + MEAN];
        row[i] += i < REGRESSORS ? prior[LAG_WEIGHT] : 2 * shared[(i - 1) % COLUMNS] + count * prior[ROUNDING];
    }
}

// Leaves only the scatter about the present mean, and keeps the values' sums in the mean's place.
__device__ inline void centre_on_mean(double* sums, double* means) {
    const double count = sums[0];
#pragma unroll 1
    for (int i = 0; i < (count ? COLUMNS : 0); ++i)
        for (int j = 0; j <= i; ++j) {
            const double crossed = means[i] * sums[triangle(j + 1)] + means[j] * sums[triangle(i + 1)];
            sums[triangle(i + 1) + j + 1] += count * means[i] * means[j] - crossed;
        }
    for (int i = 0; i < COLUMNS; ++i) means[i] = sums[triangle(i + 1)], sums[triangle(i + 1)] = 0;
    sums[0] = 1;
}

__device__ inline void draw_means(double count, double* work, const double* priors, double* parameters, Stream stream, int k) {
    double *means = parameters + COLUMNS * WIDTH, *pull = work + triangle(COLUMNS);
#pragma unroll 1
    for (int i = 0; i < COLUMNS; ++i) {
        const double* prior = priors + i * PRIOR_COUNT;
        pull[i] = prior[MEAN_PRECISION] * prior[MEAN];
#pragma unroll 1
        for (int j = 0; j < COLUMNS; ++j) {
            const double precision = precision_between(parameters, i, j);
            pull[i] += precision * means[j];
            if (j <= i) work[triangle(i) + j] = count * precision + (i == j ? prior[MEAN_PRECISION] : 0);
        }
    }
    cholesky(work, COLUMNS, COLUMNS + 1);
#pragma unroll 1
    for (int i = 0; i < COLUMNS; ++i) means[i] = pull[i] + normal(stream, k, COLUMNS * WIDTH + i);
    solve_transposed(work, COLUMNS, means);
#pragma unroll 1
    for (int i = 0; i < COLUMNS; ++i) {
        double* row = parameters + i * WIDTH;
        row[0] = 0;
        for (int j = 0; j <= i; ++j) row[0] -= row[j + 1] * means[j];
    }
}

__device__ inline void set_coefficients(const double* priors, const double* parameters, float* coefficients) {
    double peak = 0;
#pragma unroll 1
    for (int column = 0; column < COLUMNS; ++column) {
        const double rounding = priors[column * PRIOR_COUNT + ROUNDING] * shared_term(parameters, column);
        peak += log(parameters[column * WIDTH + REGRESSORS + column]) - 0.5 * rounding;
    }
    for (int index = 0; index < COLUMNS * WIDTH; ++index) coefficients[index] = BASE_TWO * parameters[index];
    coefficients[COLUMNS * WIDTH] = LOG2E * peak;
}

// With L the factor of the posterior's cross-products, W = (normals, a Bartlett factor)·L⁻¹.
__device__ inline void draw(double* sums, const double* priors, const double* shared, double* parameters,
                            float* coefficients, Stream stream, int k) {
    const double count = sums[0];
    const bool independent = REGRESSORS == 1 && priors[MEAN_WEIGHT] == 0;
    if (independent) centre_on_mean(sums, parameters + COLUMNS * WIDTH);
    add_prior(sums, priors, shared, count);
    cholesky(sums, WIDTH, WIDTH);
#pragma unroll 1
    for (int column = 0; column < COLUMNS; ++column) {
        double* row = parameters + column * WIDTH;
        const int last = REGRESSORS + column;
#pragma unroll 1
        for (int index = 0; index < WIDTH; ++index) row[index] = index < last ? normal(stream, k, column * WIDTH + index) : 0;
        const double shape = priors[SHAPE] + 0.5 * (count - (COLUMNS - 1 - column));
        row[last] = sqrt(2 * exp(log_gamma(shape, stream, k, column * WIDTH + last)));
        solve_transposed(sums, last + 1, row);
    }
    if (independent) draw_means(count, sums, priors, parameters, stream, k);
    set_coefficients(priors, parameters, coefficients);
}

__device__ inline double log_marginal(const double* statistics, const double* priors, const double* shared, double* factor) {
    for (int index = 0; index < STATISTIC_COUNT; ++index) factor[index] = statistics[index];
    add_prior(factor, priors, shared, statistics[0]);
    cholesky(factor, WIDTH, WIDTH);
    const double shape = priors[SHAPE] + 0.5 * statistics[0];
    double total = 0;
#pragma unroll 1
    for (int i = 0; i < REGRESSORS; ++i) {
        const double weight = i ? priors[(i - 1) % COLUMNS * PRIOR_COUNT + LAG_WEIGHT] : priors[MEAN_WEIGHT];
        total += COLUMNS * log(sqrt(weight) / factor[triangle(i) + i]);
    }
#pragma unroll 1
    for (int column = 0; column < COLUMNS; ++column) {
        total += lgamma(shape - 0.5 * column) - lgamma(priors[SHAPE] - 0.5 * column);
        total += priors[SHAPE] * log(2 * shared[column]) - 2 * shape * log(factor[triangle(WIDTH - column) - 1]);
    }
    return total;
}

// As `draw`, with each random number at its mean.
inline __device__ __noinline__ void estimate(double* sums, const double* priors, const double* shared, double* parameters,
                                             float* coefficients) {
    const double count = sums[0];
    add_prior(sums, priors, shared, count);
    cholesky(sums, WIDTH, WIDTH);
#pragma unroll 1
    for (int column = 0; column < COLUMNS; ++column) {
        double* row = parameters + column * WIDTH;
        for (int index = 0; index < WIDTH; ++index) row[index] = 0;
        row[REGRESSORS + column] = sqrt(2 * priors[SHAPE] + count - (COLUMNS - 1 - column));
        solve_transposed(sums, REGRESSORS + column + 1, row);
    }
    set_coefficients(priors, parameters, coefficients);
}
