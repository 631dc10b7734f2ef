// The structs of gpuhmm/backends/layout.py, which describes their fields. A test holds the two to the same offsets.
#pragma once

using Index = long long;

constexpr int MAX_STATES = 1024;
constexpr short PADDING = -1;
constexpr int FREE = -1, TALLY_FIELDS = 4;
enum { SWEEPING, WAITING, FINISHED };
enum { NOTHING, FIND, DEAL, RELABEL };

struct Chain {
    Index key, values, path, cells, states, sums, tallies;
    int room, limit, peak, idle, sweep, until, next_draw, draw_every, next_keep, keep_every, recorded;
    int span, number, series, sequences, attempts, first_lane, lanes, first_segment, segments, k, k_plus;
    float least_slice;
    double alpha, stickiness, gamma, split_share;
};

struct Lane {
    double log_likelihood;
    int chain, start, length, redo, first_state, next_state, sequence_start, sequence_length, stretch, cuts;
};

struct Segment {
    double log_q;
    int chain, start, stop, members;
    float least_slice;
};

struct Move {
    double current, proposed, log_q, least;
    int sweep, attempt, task, first, second, anchor_segment, anchor_rank, stride, dealt, last;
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
    Segment* segments;
    Move* moves;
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
    double* sums;
    int* tallies;
    const double* k_weights;
    const double* k_tails;
    Draw* trace;
    int* places;
    double* kept;
    int* kept_length;
    Hyperprior alpha_prior, stickiness_prior, gamma_prior;
    double initial;
    float slice_ceiling;
    int chain_count, lane_count, segment_count, tile_vectors, k_max, dynamic, mixture, infinite;
    int columns, feature_count, prior_count, parameter_count, coefficient_count, statistic_count;
};
