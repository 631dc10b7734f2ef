// Tries to swap the numbers of states that have priors of their own.
#include "family.cuh"
#include "team.cuh"

// The CPU finds the family through the arguments.
__device__ inline void propose(const Arguments&, double* statistics, double* priors, double* shared, double* parameters, double* work, Stream stream, int index) {
    propose(statistics, priors, shared, parameters, work, stream, index);
}
__device__ inline double log_marginal(const Arguments&, double* statistics, double* priors, double* shared, double* parameters, double* work) {
    return log_marginal(statistics, priors, shared, parameters, work);
}

#pragma python gpuhmm.backends.transitions.swap swap_states

extern "C" __global__ void __launch_bounds__(THREADS) swap_numbers(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    double saved[2 * PARAMETER_COUNT], work[STATISTIC_COUNT];
    if (!chain.idle) swap_states(args, chain, saved, work);
}
