// Breaks the sticks of β and of a row until nothing that is left could pass a slice.
//
// A row stops as soon as its own remainder is below the least slice: its later cells could never be used, so they are
// left at 0. Counting the states and making them walk the rows with the same random numbers.
#pragma once
#include "transitions/dirichlet.cuh"
#include "random.cuh"

// The share of β's remainder that state k leaves: 1 − Beta(1, γ).
__device__ inline double log_kept(const Arguments& args, const Chain& chain, int k) {
    return log(uniform(Stream(chain, Purpose::STICK), k, 0)) / chain.gamma;
}

// The logs of a Beta(taken, left) draw and of its complement.
struct Split {
    double log_taken, log_left;

    __device__ Split(const Arguments& args, const Chain& chain, double taken, double left, int number) {
        const Stream stream(chain, Purpose::SPLIT);
        const double first = draw_log_gamma(taken, stream, number, 0), second = draw_log_gamma(left, stream, number, 1);
        const double total = log_add(first, second);
        log_taken = first - total, log_left = second - total;
    }
};

struct Tail {
    int needed;       // states
    double log_head;  // the mass of those that the row was born with
};

// `log_tail` is β's remainder at the row's birth: after the occupied states, or after its own state if that is new.
__device__ inline Tail walk_row(const Arguments& args, const Chain& chain, int row, double log_tail, bool storing) {
    int k = max(chain.k_plus, row);
    double log_head = 0, log_rest;
    if (row <= chain.k_plus) {
        log_rest = args.margins[chain.states + row].log_rest;
    } else {
        const double head = chain.stickiness - chain.alpha * expm1(log_tail);
        const Split birth(args, chain, head, chain.alpha * exp(log_tail), cell_number(row, k - 1));
        log_head = birth.log_taken, log_rest = birth.log_left;
    }
    for (const double log_least = log(double(chain.least_slice)); log_rest > log_least && k <= MAX_STATES; ++k) {
        const double kept = log_kept(args, chain, k), mass = chain.alpha * exp(log_tail);
        const Split split(args, chain, -mass * expm1(kept), mass * exp(kept), cell_number(row, k));
        if (storing) args.rows[chain.cells + row * chain.room + k] = probability(log_rest + split.log_taken);
        log_rest += split.log_left, log_tail += kept;
    }
    return {k, log_head};
}
