// Draws again, in logs and with no floor, the paths that the scaled filter gave up on. Most teams leave at once.
#include "family.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.transitions.driven log_driven

__device__ double log_transition(const Arguments& args, const Chain& chain, int row, int k, int position) {
    const Index cell = chain.cells + row * chain.room + k;
    if (SLOPE_COUNT && row) {
        const float* logits = args.coefficients + (chain.states + row) * COEFFICIENT_COUNT - LOGIT_COUNT;
        return log_driven(logits, args.values + (chain.values + position) * FEATURE_COUNT - SLOPE_COUNT, k, chain.k, SLOPE_COUNT);
    }
    if (!args.infinite) return args.log_rows[cell];
    const bool is_open = args.rows[cell] > args.slices[chain.path + position];
    return is_open ? log(double(fmaxf(args.rows[cell], args.slice_ceiling))) : -infinity();
}

template <class Term>
__device__ int pick(Term term, int count, double level) {
    const double total = log_sum(term, count);
    int picked = 0;
    for (int index = 0; index < count; ++index) {
        const double share = exp(term(index) - total);
        if (share > 0 && level >= 0) picked = index;
        level -= share;
    }
    return picked;
}

extern "C" __global__ void __launch_bounds__(THREADS) redo_paths(const Arguments args, int items) {
    __shared__ double teams_current[THREADS / TEAM][MAX_STATES];
    const Team team;
    if (team.item >= items) return;
    Lane& lane = args.lanes[args.order[team.item]];
    if (!lane.redo) return;
    const Chain& chain = args.chains[lane.chain];
    const int states = chain.k;
    double *current = teams_current[threadIdx.x / TEAM], log_likelihood = 0;
    float* messages = args.scratch + args.offsets[team.item];
    for (int step = 0; step < lane.length; ++step) {
        const int position = lane.start + step;
        const float* observation = args.values + (chain.values + position) * FEATURE_COUNT;
        float* stored = messages + Index(step) * states;
        for (int k = team.rank; k < states; k += TEAM) {
            const auto from = [&](int j) { return stored[j - states] + log_transition(args, chain, j + 1, k, position); };
            const double arriving = step                       ? log_sum(from, states)
                                    : lane.first_state == FREE ? log_transition(args, chain, 0, k, position)
                                    : lane.first_state == k    ? 0
                                                               : -infinity();
            const float density = log_density(args.coefficients + (chain.states + k) * COEFFICIENT_COUNT, observation);
            current[k] = density > -infinity() ? arriving + LN2 * density : -infinity();
        }
        team.sync();
        const double total = log_sum([&](int k) { return current[k]; }, states);
        log_likelihood += total;
        for (int k = team.rank; k < states; k += TEAM) stored[k] = current[k] - total;
        team.sync();
    }
    if (team.rank) return;
    lane.redo = 0, lane.log_likelihood = log_likelihood;
    for (int step = lane.length - 1, following = lane.next_state; step >= 0; --step) {
        const int position = lane.start + step;
        const auto term = [&](int j) {
            const double leaving = following != FREE ? log_transition(args, chain, j + 1, following, position + 1) : 0;
            return messages[Index(step) * states + j] + leaving;
        };
        if (step == lane.length - 1 && following != FREE) lane.log_likelihood += log_sum(term, states);
        following = pick(term, states, uniform(Stream(chain, Purpose::REDO), position, 0));
        args.paths[chain.path + position] = following;
    }
}
