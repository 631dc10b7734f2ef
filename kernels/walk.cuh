// The proposal of a split: deals two states' time points between them in order. gpuhmm/backends/cpu/walk.py explains it.
//
// The warp takes 32 steps at a time. Their densities and uniforms are worked out in parallel, and only the dealing is in turn.
#pragma once
#include "partition.cuh"

constexpr double LEAST_WEIGHT = 1e-30, MOST_LOG_ODDS = 200, FLUSH = 1e-50;

struct Side {
    int label, size = 0, out = 0, due = 1;
};

struct Walk {
    const Partition& partition;
    Side first, second;
    const double weight, mass;  // a side's cell's prior, and its row's

    __device__ void clear() const {
        const Partition& p = partition;
        p.each_cell(max(p.chain.k_plus, second.label + 1), [&](int row, int k, int cell) {
            p.trial()[cell] = is_member(row - 1) || is_member(k) ? 0 : p.counts()[cell];
        });
        p.each(2 * STATISTIC_COUNT, [&](int index) { p.side_statistics(0)[index] = 0; });
        for (int side = 0; side < 2; ++side) p.summarise(p.side_statistics(side), side);
    }

    __device__ bool is_member(int label) const { return label == first.label || label == second.label; }

    __device__ const float* observation(int position) const {
        return partition.state.values + (partition.chain.values + position) * FEATURE_COUNT;
    }

    __device__ double density_odds(int position) const {
        const double log_odds = log_predictive(partition.predictor(1), observation(position)) -
                                log_predictive(partition.predictor(0), observation(position));
        return exp(fmin(fmax(log_odds, -MOST_LOG_ODDS), MOST_LOG_ODDS));
    }

    // The moves in and out of a side, times the other side's denominator. `onward` is the prior for the next state.
    __device__ double move_weight(const Side& side, const Side& other, int previous, int following, double onward) const {
        const State& state = partition.state;
        const int *trial = partition.trial(), room = partition.chain.room, *row = trial + (side.label + 1) * room;
        const double kappa = partition.chain.stickiness;
        const double base = previous >= 0 || state.infinite || state.mixture ? weight : state.initial + LEAST_WEIGHT;
        const double in = base + trial[(previous + 1) * room + side.label] + (previous == side.label ? kappa : 0);
        if (following < 0) return in;
        const double out = is_member(following) ? 2 * weight + kappa + row[first.label] + row[second.label] : onward + row[following];
        return in * (out * (mass + other.out));
    }

    // Returns whether the side's density has changed.
    __device__ bool deal(Side& side, int position, int previous, int following, Stream stream) {
        const Partition& p = partition;
        const bool leaving = following >= 0 && !is_member(following);
        const int index = side.label == second.label;
        p.team.sync();
        if (p.team.rank == 0) {
            p.trial()[(previous + 1) * p.chain.room + side.label] += 1;
            if (leaving) p.trial()[(side.label + 1) * p.chain.room + following] += 1;
        }
        accumulate(p.side_statistics(index), {p.team.rank, TEAM}, observation(position), nullptr, p.priors(), stream, position);
        p.team.sync();
        first.out += previous == first.label, second.out += previous == second.label, side.out += leaving;
        if (++side.size < side.due) return false;
        side.due = side.size + 1 + side.size / 2;
        p.summarise(p.side_statistics(index), index);
        return true;
    }

    // Returns the log probability of the deal, or anything below `least` as soon as it is.
    __device__ double run(int attempt, double least) {
        const State& state = partition.state;
        const Chain& chain = partition.chain;
        const Stream stream(state, chain, Purpose::WALK);
        const bool drawing = second.label == chain.k_plus;
        const int rank = partition.team.rank;
        short* path = state.paths + chain.path;
        double log_q = 0, product = 1;
        clear();
        for (int start = 0, before = PADDING; start < chain.span; start += WARP) {
            const int own = start + rank;
            int label = own < chain.span ? path[own] : PADDING;
            const bool member = is_member(label);
            const int next = member && !state.mixture ? path[own + 1] : PADDING;
            const double level = member && drawing ? unit(stream.step_word(own, attempt)) : 0;
            const bool weighted = state.infinite && next >= 0 && !is_member(next);
            const double onward = weighted ? chain.alpha * exp(partition.margin(next).log_weight) + LEAST_WEIGHT : weight;
            double odds = 1;
            bool stale = true;
            for (unsigned members = __ballot_sync(~0u, member); members; members &= members - 1) {
                if (stale && member) odds = density_odds(own);
                const int at = __ffs(members) - 1, following = __shfl_sync(~0u, next, at);
                const int previous = state.mixture ? PADDING : at ? __shfl_sync(~0u, label, at - 1) : before;
                const double prior = __shfl_sync(~0u, onward, at);
                const double to_first = move_weight(first, second, previous, following, prior);
                const double to_second = move_weight(second, first, previous, following, prior) * __shfl_sync(~0u, odds, at);
                const bool named = first.size + second.size;  // the first point only names its side
                if (named && drawing && rank == at && level * (to_first + to_second) < to_second) label = second.label;
                const bool to_the_first = __shfl_sync(~0u, label, at) == first.label;
                if (named) product *= (to_the_first ? to_first : to_second) / (to_first + to_second);
                if (product < FLUSH) {
                    log_q += log(product), product = 1;
                    if (log_q < least) return log_q;
                }
                stale = to_the_first ? deal(first, start + at, previous, following, stream)
                                     : deal(second, start + at, previous, following, stream);
            }
            before = __shfl_sync(~0u, label, WARP - 1);
            if (member && drawing) path[own] = label;
        }
        partition.team.sync();
        return log_q + log(product);
    }
};
