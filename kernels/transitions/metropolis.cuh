// The update of a concentration, for a log-likelihood that is a lambda. Every thread of a team takes the same steps.
#pragma once
#include "random.cuh"
#pragma python gpuhmm.backends.transitions.concentration random_walk

template <class LogLikelihood>
__device__ double metropolis(const Arguments& args, const Chain& chain, LogLikelihood given, double value, Hyperprior prior, int evidence,
                             Purpose purpose) {
    const auto call = [](const Arguments&, const Chain&, LogLikelihood log_likelihood, double x) { return log_likelihood(x); };
    return random_walk(args, chain, call, given, value, prior, evidence, Stream(chain, purpose));
}
