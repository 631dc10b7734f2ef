// A segment's sums for the slopes on the transitions, as gpuhmm/backends/transitions/slopes.py gives them, a warp to an entry.
// The first turn draws the waits.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.transitions.slopes sum_count logits_of sums_of

struct Steps {
    const Arguments& args;
    const Chain& chain;
    const Segment segment;

    __device__ int state(int position) const { return args.paths[chain.path + position]; }
    __device__ bool moves_on(int position) const { return state(position) >= 0 && state(position + 1) >= 0; }
    __device__ double& log_wait(int position) const { return args.waits[chain.path + position]; }

    // Covariate `slope_count` is 1.
    __device__ double x(int position, int index) const {
        return index < args.slope_count ? args.values[(chain.values + position + 1) * args.feature_count - args.slope_count + index] : 1;
    }

    __device__ double term(int position, int k) const {
        double total = 0;
        for (int index = 0; index < args.slope_count; ++index) total = fma(x(position, index), logits_of(args, chain, state(position), k)[1 + index], total);
        return total;
    }

    // Block b of a run of 64 steps serves steps b, b + 16, b + 32 and b + 48.
    __device__ void draw_wait(int position, int index) const {
        const int step = position - segment.start;
        const double level = unit(Stream(chain, Purpose::WAITS).words(step / 64 * 16 + step % 16, index).choose(step / 16));
        const auto weight = [&](int k) { return logits_of(args, chain, state(position), k)[0] + term(position, k); };
        log_wait(position) = log(-log(level)) - log_sum(weight, chain.k);
    }

    __device__ double part_of_sum(int j, int k, int entry) const {
        const int moments = sum_count(args.slope_count) - args.slope_count;
        int first = 0, second = entry;
        while (second > first) second -= ++first;
        double total = 0;
        for (int position = segment.start + threadIdx.x % WARP; position < segment.stop; position += WARP) {
            if (state(position) != j || !moves_on(position) || (j == k && entry != moments - 1)) continue;
            if (entry >= moments) total += state(position + 1) == k ? x(position, entry - moments) : 0;
            else total += exp(log_wait(position) + term(position, k)) * x(position, first) * x(position, second);
        }
        return total;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) expand_slopes(const __grid_constant__ Arguments args, int) {
    const Team team;
    const Chain& chain = args.chains[args.segments[team.item].chain];
    if (chain.idle) return;
    const Steps steps{args, chain, args.segments[team.item]};
    const bool drawing = chain.turn % 2 == 0;
    const int index = team.item - chain.first_segment, size = sum_count(args.slope_count), entries = drawing ? size : size - args.slope_count;
    for (int position = steps.segment.start + team.rank; drawing && position < steps.segment.stop; position += TEAM)
        if (steps.moves_on(position)) steps.draw_wait(position, index);
    team.sync();
    for (int task = team.rank / WARP; task < chain.k * chain.k * entries; task += TEAM / WARP) {
        const int cell = task / entries, j = cell / chain.k, k = cell % chain.k;
        if (drawing || j != k) store_total(sums_of(args, chain, index, cell) + task % entries, steps.part_of_sum(j, k, task % entries));
    }
}
