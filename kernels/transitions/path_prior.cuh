// log p(s | K, α, κ), with the rows integrated out, in the parts that the updates need.
//
// A mixture has counts in the start row alone, and there the weights' concentration takes the place of `initial`.
#pragma once
#include "transitions/dirichlet.cuh"
#include "transitions/metropolis.cuh"
#include "team.cuh"

struct PathPrior {
    const Arguments& args;
    const Chain& chain;
    const Team team;

    __device__ int first_row() const { return args.mixture ? 0 : 1; }
    __device__ int rows() const { return args.mixture ? 1 : chain.k_plus; }
    __device__ int count(int row, int k) const { return args.counts[chain.cells + row * chain.room + k]; }

    template <class Term>
    __device__ double sum_used_cells(Term term) const {
        double total = 0;
        for (int cell = team.rank; cell < rows() * chain.k_plus; cell += TEAM) {
            const int row = first_row() + cell / chain.k_plus, k = cell % chain.k_plus;
            if (count(row, k)) total += term(row, k);
        }
        return team.sum(total);
    }

    __device__ int used_cells() const {
        return sum_used_cells([](int, int) { return 1; });
    }

    // The numerators that depend on the concentration of one cell.
    __device__ double log_cells(double weight) const {
        return sum_used_cells(
            [&](int row, int k) { return log_rising(row == k + 1 ? weight + chain.stickiness : weight, count(row, k)); });
    }

    // The denominators of the same rows, each of which has a prior mass of `mass`.
    __device__ double log_totals(double mass) const {
        double total = 0;
        for (int row = team.rank; row < rows(); row += TEAM)
            total += log_rising(mass, args.margins[chain.states + first_row() + row].departures);
        return team.sum(total);
    }

    // The part of the first states' probability that depends on K.
    __device__ double log_first_states(int k) const {
        return args.mixture ? 0 : -log_rising(k * args.initial, chain.sequences);
    }

    // Named states have only one labelling.
    __device__ double log_named(int k) const { return chain.named ? -log_rising(k + 1 - chain.named, chain.named) : 0; }

    __device__ double update_stickiness() const {
        const double mass = args.dynamic || args.infinite ? chain.alpha : chain.k * chain.alpha;
        const auto log_likelihood = [&](double stickiness) {
            double total = 0;
            // Any transition row but the state's own gives its prior count without κ.
            for (int k = team.rank; k < chain.k_plus; k += TEAM)
                total += log_rising(prior_count(args, chain, k + 2, k, chain.k) + stickiness, count(k + 1, k));
            return team.sum(total) - log_totals(mass + stickiness);
        };
        return metropolis(args, chain, log_likelihood, chain.stickiness, args.stickiness_prior, chain.k_plus - 1, Purpose::STICKINESS);
    }
};
