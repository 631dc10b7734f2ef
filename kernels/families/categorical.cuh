// Categorical emissions. gpuhmm/emissions/categorical.py gives the layouts.
#pragma once

enum { SYMBOLS = FIRST_OWN };

__device__ inline float log_density(const float* coefficients, const float* observation) {
    return observation[0] == observation[0] ? coefficients[int(observation[0])] : 0;
}

__device__ inline void accumulate(double* statistics, Share share, const float* observation, const double*,
                                  const double*, Stream, int) {
    if (observation[0] == observation[0] && int(observation[0]) % share.size == share.rank)
        statistics[int(observation[0])] += 1;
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

__device__ inline double summarise(const double* statistics, const double* prior, const double*, double* predictor) {
    const double unseen = lgamma(prior[SHAPE]);
    double total = 0, mass = 0;
    for (int symbol = 1; symbol <= prior[SYMBOLS]; ++symbol) {
        mass += predictor[symbol] = prior[SHAPE] + statistics[symbol];
        if (statistics[symbol]) total += lgamma(predictor[symbol]) - unseen;
    }
    predictor[0] = mass;
    return total + lgamma(prior[SHAPE] * prior[SYMBOLS]) - lgamma(mass);
}

__device__ inline double log_predictive(const double* predictor, const float* observation) {
    return observation[0] == observation[0] ? log(predictor[int(observation[0])] / predictor[0]) : 0;
}
