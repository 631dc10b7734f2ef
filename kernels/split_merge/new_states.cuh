// The emissions of the states that a proposal proposes. gpuhmm/backends/cpu/split_merge/new_states.py explains them.
#pragma once
#include "split_merge/sides.cuh"
#pragma python gpuhmm.backends.metropolis.parts States propose_parts

constexpr double HOPELESS = -8, LOG_RARELY = -5 * LN2;

// These are called from several places, and are too large to have a copy in each.
inline __device__ __noinline__ double state_marginal(const double* sums, const double* priors, const double* shared, double* parameters,
                                                     double* work, Stream stream, int index) {
    if (index >= 0) propose(sums, priors, shared, parameters, work, stream, index);
    return log_marginal(sums, priors, shared, parameters, work);
}

inline __device__ __noinline__ double from_expansions(const int* parts, int part_count, const double* priors, const double* shared,
                                                      double* parameters, double* expansions, int first, int second, int spare,
                                                      int count, Stream stream, int attempt) {
#if EXPANSION_COUNT
    const auto whole = PartArrays(priors, shared, parameters, expansions, PARAMETER_COUNT, EXPANSION_COUNT, 0, 0);
    return propose_parts(parts, part_count, whole, States(first, second, spare), count, stream, attempt);
#else
    return 0;
#endif
}

struct NewStates : Sides {
    __device__ double marginal_of(const double* sums, int k, int index) const {
        const Stream stream(chain, Purpose::HELD);
        return from_one([&] { return state_marginal(sums, slots().priors(), slots().shared(), slots().parameters(k), statistics(chain.k_plus + 1), stream, index); });
    }

    __device__ void copy_state(const double* sums, int source, int target) const {
        each(STATISTIC_COUNT, [&](int index) { statistics(target)[index] = sums[index]; });
        each(PARAMETER_COUNT, [&](int index) { slots().parameters(target)[index] = slots().parameters(source)[index]; });
        each(EXPANSION_COUNT, [&](int index) { slots().expansion(target)[index] = slots().expansion(source)[index]; });
    }

    __device__ void clone_first() const {
        each(3 * PARAMETER_COUNT, [&](int index) { slots().parameters(chain.k_plus)[index] = slots().parameters(proposal.first)[index % PARAMETER_COUNT]; });
    }

    __device__ double metropolis(int first, int second, int count, int attempt) const {
        const Stream stream(chain, Purpose::PROPOSAL);
        return from_one([&] {
            return from_expansions(args.parts, args.part_count, slots().priors(), slots().shared(), slots().parameters(0),
                                   slots().expansion(0), first, second, chain.k_plus, count, stream, attempt);
        });
    }

    __device__ double log_pursuit(double log_ratio, int first, int second, int smaller) const {
        return log_ratio - metropolis(first, second, smaller, -1) > HOPELESS ? 0 : LOG_RARELY;
    }

    __device__ void follow_pass() {
        team.sync();
        for (int side = 0; side < (proposal.passes ? 2 : 0); ++side) slots().sum_expansion(chain.k_plus + 1 + side);
        proposal.log_ratio += metropolis(proposal.first, proposal.second, proposal.passes, proposal.attempt);
        proposal.task = EXPAND, ++proposal.passes;
    }
};
