// The parts of a Dirichlet row.
#pragma once
#include "elementary.cuh"
#include "layout.cuh"
#pragma python gpuhmm.backends.transitions.dirichlet cell_number prior_count

// What this drops is far below the filter's floor, and `log_rows` keeps it for `redo_paths`.
__device__ inline double probability(double log_probability) {
    return log_probability > LEAST_POWER * LN2 ? exp(log_probability) : 0;
}

// Scales a row of log gamma draws, with its remainder, to sum to `log_mass`, and returns the remainder.
__device__ inline double normalise(const Arguments& args, Index first, int size, double log_rest, double log_mass) {
    double *logs = args.log_rows + first, best = log_rest;
    for (int k = 0; k < size; ++k) best = fmax(best, logs[k]);
    double total = exp(log_rest - best);
    for (int k = 0; k < size; ++k) total += probability(logs[k] - best);
    const double log_total = log(total) - log_mass;
    for (int k = 0; k < size; ++k) args.rows[first + k] = probability(logs[k] = (logs[k] - best) - log_total);
    return (log_rest - best) - log_total;
}
