// Random-walk Metropolis on the log of a concentration. Every thread of a team takes the same steps.
#pragma once
#include "random.cuh"

constexpr int STEPS = 2;
constexpr double LOG_RANGE = 500;  // gpuhmm/backends/cpu/transitions/metropolis.py says why this cuts off nothing that matters

// `evidence` is about how many counts speak to the value.
template <class LogLikelihood>
__device__ double metropolis(LogLikelihood log_likelihood, double value, Hyperprior prior, int evidence, Stream stream) {
    if (prior.power == 0) return value;
    const auto target = [&](double x) {
        return log_likelihood(x) + (prior.power * log(x) - prior.rate * x - prior.tail * log1p(prior.knee * x));
    };
    const double width = 2.4 / sqrt(prior.power + max(evidence, 0));
    double current = target(value);
    for (int step = 0; step < STEPS; ++step) {
        const Words random = stream.words(step, 0);
        const double proposal = value * exp(width * box_muller(random[0], random[1]));
        if (!(fabs(log(proposal)) < LOG_RANGE)) continue;
        const double proposed = target(proposal);
        if (log(unit(random[2])) < proposed - current) value = proposal, current = proposed;
    }
    return value;
}
