// The two sides of a deal: where their counts and statistics are, and the two-state HMM that those give a round.
// gpuhmm/backends/cpu/split_merge/sides.py explains the weights.
#pragma once
#include "split_merge/partition.cuh"

constexpr int ENTRIES = 0, EXITS = 2;
constexpr double ADDED_COUNT = 0.2;

struct Sides : Partition {
    Proposal proposal;  // a copy too

    __device__ bool is_split() const { return proposal.second == chain.k_plus; }
    __device__ bool is_member(int label) const { return label == proposal.first || label == proposal.second; }
    __device__ int whole() const { return min(proposal.first, proposal.second); }
    __device__ int whole_size() const { return margin(proposal.first).occupancy + (is_split() ? 0 : margin(proposal.second).occupancy); }
    __device__ Segment& segment(int index) const { return args.segments[chain.first_segment + index]; }

    // A segment's. After the last segment's come the totals.
    __device__ double* sums(int index) const { return args.sums + chain.sums + Index(index) * 2 * STATISTIC_COUNT; }
    __device__ int* tallies(int index) const { return args.tallies + chain.tallies + Index(index) * tally_count(); }
    __device__ int tally_count() const { return (chain.k_plus + 2) * TALLY_FIELDS; }

    __device__ int distance_from_anchor(int index) const {
        return index - proposal.anchor_segment + (index < proposal.anchor_segment ? chain.segments : 0);
    }

    // A thread for each side. `work` has room for each one's statistics and parameters.
    __device__ void freeze_densities(int index, double* work, float* coefficients) const {
        const double* all = is_split() ? statistics(proposal.first) : merged_statistics();
        constexpr int WORK = STATISTIC_COUNT + PARAMETER_COUNT;
        each(2 * STATISTIC_COUNT, [&](int entry) {
            const int side = entry / STATISTIC_COUNT, place = entry % STATISTIC_COUNT;
            const double share = fmin((side ? 0.5 * COLUMNS : 1.0 + COLUMNS) / whole_size(), 1.0);
            work[side * WORK + place] = sums(chain.segments)[entry] + sums(index)[entry] + share * all[place];
        });
        each(2, [&](int side) {
            double* copy = work + side * WORK;
            estimate(copy, slots().priors(), slots().shared(), copy + STATISTIC_COUNT, coefficients + side * COEFFICIENT_COUNT);
        });
    }
};

// Takes the next step's weights, by side, to this one's.
struct Matrix {
    double stays, crosses, returns, remains;
};

// A round's weights of transitions.
struct Weights {
    const Sides& sides;
    const int *earlier, *local;
    double weight, first_unit, second_unit;
    Matrix within;

    __device__ Weights(const Sides& sides, int index)
        : sides(sides), earlier(sides.tallies(sides.chain.segments)), local(sides.tallies(index)) {
        const Chain& chain = sides.chain;
        const int first = sides.proposal.first, second = sides.proposal.second, k = chain.k + sides.is_split();
        weight = ADDED_COUNT + (sides.args.infinite ? 0.5 * (weight_of(first) + (sides.is_split() ? 0 : weight_of(second)))
                                                      : sides.cell_weight(k));
        const int stays = tally(first + 1, ENTRIES), crosses = tally(first + 1, ENTRIES + 1);
        const int returns = tally(second + 1, ENTRIES), remains = tally(second + 1, ENTRIES + 1);
        int first_out = 0, second_out = 0;
        for (int label = sides.team.rank; label < chain.k_plus; label += TEAM)
            first_out += tally(label, EXITS), second_out += tally(label, EXITS + 1);
        const double mass = sides.row_mass(k) + ADDED_COUNT * (chain.k_plus + sides.is_split());
        first_unit = 1 / (mass + (stays + crosses + sides.team.sum(first_out)));
        second_unit = 1 / (mass + (returns + remains + sides.team.sum(second_out)));
        within = {(weight + chain.stickiness + stays) * first_unit, (weight + crosses) * first_unit,
                  (weight + returns) * second_unit, (weight + chain.stickiness + remains) * second_unit};
    }

    __device__ int tally(int k, int field) const { return earlier[k * TALLY_FIELDS + field] + local[k * TALLY_FIELDS + field]; }
    __device__ double weight_of(int k) const { return sides.chain.alpha * exp(sides.margin(k).log_weight); }
    __device__ double unknown_before() const { return first_unit / second_unit; }

    // The second side's odds on entering from a member of either side, and from another state.
    __device__ double after_member(bool second) const { return second ? within.remains / within.returns : within.crosses / within.stays; }

    __device__ double after_other(int previous) const {
        const Arguments& args = sides.args;
        const double prior = previous >= 0 || args.infinite || args.mixture ? weight : args.initial + ADDED_COUNT;
        return (prior + tally(previous + 1, ENTRIES + 1)) / (prior + tally(previous + 1, ENTRIES));
    }

    __device__ Matrix before(int following) const {
        if (sides.is_member(following)) return within;
        if (following == PADDING) return {1, 0, 1, 0};
        const double prior = sides.args.infinite ? weight_of(following) + ADDED_COUNT : weight;
        return {(prior + tally(following, EXITS)) * first_unit, 0, (prior + tally(following, EXITS + 1)) * second_unit, 0};
    }
};
