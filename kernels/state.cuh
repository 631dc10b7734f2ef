// The structs of gpuhmm/backends/layout.py, which describes their fields. A test holds the two to the same offsets.
#pragma once

using Index = long long;

constexpr int MAX_STATES = 1024;
constexpr short PADDING = -1;

struct Chain {
    Index key, values, path, cells, states;
    int room, span, number, series, collapsible, first_lane, lanes, k, k_plus;
    float least_slice;
    double alpha, stickiness, gamma;
};

struct Lane {
    double log_likelihood;
    int chain, start, length, redo;
};

struct Slot {
    Index cells, states, room;
};

struct Margin {
    double log_weight, log_tail, log_rest, log_marginal;
    int departures, occupancy, label;
};

struct Draw {
    double log_likelihood;
    float alpha, stickiness, gamma;
    short k, k_plus;
};

struct Hyperprior {
    double power, rate, tail, knee;
};

struct State {
    Chain* chains;
    Lane* lanes;
    const int* running;
    int* sizes;
    const Slot* slots;
    const int* order;
    const Index* offsets;
    float* scratch;
    const float* values;
    const double* priors;
    double* shared;
    short* paths;
    float* slices;
    int* counts;
    float* rows;
    double* log_rows;
    Margin* margins;
    double* parameters;
    float* coefficients;
    double* statistics;
    const double* k_weights;
    const double* k_tails;
    Draw* trace;
    const Index* places;
    double* kept;
    Hyperprior alpha_prior, stickiness_prior, gamma_prior;
    double initial, split_share;
    Index trace_start;
    float slice_ceiling;
    int sweep, k_max, attempts, dynamic, mixture, infinite;
    int columns, feature_count, prior_count, parameter_count, coefficient_count, statistic_count;
};
