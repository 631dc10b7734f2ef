// Categorical emissions. gpuhmm/emissions/categorical.py gives the layouts.
#pragma once

#define ATOMIC_STATISTICS  // they are whole numbers, whose sums are the same in any order

enum { SYMBOLS = FIRST_OWN };

__device__ inline float log_density(const float* coefficients, const float* observation) {
    return observation[0] == observation[0] ? coefficients[int(observation[0])] : 0;
}

__device__ inline void accumulate(double* statistics, Share, const float* observation, const double*,
                                  const double*, Stream, int) {
    if (observation[0] == observation[0]) atomicAdd(statistics + int(observation[0]), 1.0);
}

__device__ inline void draw(double* statistics, const double* prior, const double*, double* parameters,
                            float* coefficients, Stream stream, int k) {
    const int symbols = prior[SYMBOLS];
    for (int symbol = 1; symbol <= symbols; ++symbol)
        parameters[symbol] = log_gamma(prior[SHAPE] + statistics[symbol], stream, k, symbol);
    const double log_total = log_sum([&](int index) { return parameters[index + 1]; }, symbols);
    parameters[0] = coefficients[0] = 0;
    for (int symbol = 1; symbol < PARAMETER_COUNT; ++symbol) {
        parameters[symbol] = symbol <= symbols ? parameters[symbol] - log_total : -infinity();
        coefficients[symbol] = LOG2E * parameters[symbol];
    }
}

__device__ inline double shared_term(const double*, int) { return 0; }

__device__ inline double log_marginal(const double* statistics, const double* prior, const double*, double*) {
    const double unseen = lgamma(prior[SHAPE]);
    double total = 0, mass = 0;
    for (int symbol = 1; symbol <= prior[SYMBOLS]; ++symbol) {
        mass += prior[SHAPE] + statistics[symbol];
        if (statistics[symbol]) total += lgamma(prior[SHAPE] + statistics[symbol]) - unseen;
    }
    return total + lgamma(prior[SHAPE] * prior[SYMBOLS]) - lgamma(mass);
}

__device__ inline void estimate(double* statistics, const double* prior, const double*, double*, float* coefficients) {
    double mass = 0;
    for (int symbol = 1; symbol <= prior[SYMBOLS]; ++symbol) mass += prior[SHAPE] + statistics[symbol];
    coefficients[0] = 0;
    for (int symbol = 1; symbol <= prior[SYMBOLS]; ++symbol) coefficients[symbol] = log2((prior[SHAPE] + statistics[symbol]) / mass);
}
