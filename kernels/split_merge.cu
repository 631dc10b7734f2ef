// Metropolis moves that split one state in two, or merge two. gpuhmm/backends/cpu/split_merge.py explains them.
#include "walk.cuh"

__device__ inline double smallness(int occupancy) { return 1 / sqrt(double(occupancy)); }

struct Moves : Partition {
    double current;  // the partition's log probability

    __device__ double all_smallness() const {
        double total = 0;
        each(chain.k_plus, [&](int k) { total += smallness(margin(k).occupancy); });
        return team.sum(total);
    }

    __device__ int pick_small(double level) const {
        int picked = 0;
        for (level *= all_smallness(); picked < chain.k_plus - 1; ++picked)
            if ((level -= smallness(margin(picked).occupancy)) < 0) break;
        return picked;
    }

    __device__ double log_choice_odds(double pair, double total) const {
        return log((1 - state.split_share) / state.split_share * pair / total);
    }

    __device__ double log_share_density(const int* matrix, int size, int first, int second) const {
        const double one = margin(first).log_weight, other = margin(second).log_weight;
        const int a = column(matrix, size, first).used, b = column(matrix, size, second).used;
        const double log_beta = log_rising(1, a - 1) - log_rising(b, a);
        return (a - 1) * one + (b - 1) * other - (a + b - 1) * log_add(one, other) - log_beta;
    }

    __device__ __noinline__ double walk(int first, int second, double log_whole, int k, int attempt, double least) const {
        const double weight = state.infinite ? 0.5 * chain.alpha * exp(log_whole) : cell_weight(k);
        return Walk{*this, {first}, {second}, weight + LEAST_WEIGHT, row_mass(k)}.run(attempt, least);
    }

    // Moves one label's trial counts to another.
    __device__ void fold(int source, int target) const {
        const auto shift = [&](int from, int to) { trial()[to] += trial()[from], trial()[from] = 0; };
        const int room = chain.room;
        each(rows(chain.k_plus), [&](int row) { shift(row * room + source, row * room + target); });
        each(state.mixture ? 0 : chain.k_plus, [&](int k) { shift((source + 1) * room + k, (target + 1) * room + k); });
    }

    // Puts a merge's counts and statistics on trial, and returns its marginal likelihood.
    __device__ __noinline__ double combine(int first, int second) const {
        each_cell(chain.k_plus, [&](int, int, int cell) { trial()[cell] = counts()[cell]; });
        fold(second, first);
        each(STATISTIC_COUNT, [&](int i) { side_statistics(0)[i] = statistics(first)[i] + statistics(second)[i]; });
        return summarise(side_statistics(0), 0);
    }

    // `source` joins `target`, and the last label takes its place.
    __device__ void relabel(int source, int target, int last) const {
        short* path = state.paths + chain.path;
        each(chain.span, [&](int step) { path[step] = path[step] == source ? target : path[step] == last ? source : path[step]; });
    }

    __device__ void copy_statistics(const double* source, int k) const {
        each(STATISTIC_COUNT, [&](int index) { statistics(k)[index] = source[index]; });
    }

    __device__ __noinline__ void total_margins() const {
        const int size = chain.k_plus;
        each(size + 1, [&](int index) {
            if (index < size) margin(index).occupancy = column(counts(), size, index).total;
            margin(index).departures = index < rows(size) ? row_total(counts(), size, index) : 0;
        });
    }

    __device__ void adopt(int change, double proposed) {
        chain.k_plus += change, chain.k += change, current = proposed;
        each_cell(chain.k_plus, [&](int, int, int cell) { counts()[cell] = trial()[cell]; });
        total_margins();
    }

    __device__ void try_split(int first, int attempt, double threshold) {
        const int second = chain.k_plus, size = margin(first).occupancy;
        const double log_whole = margin(first).log_weight;
        double log_q = walk(first, second, log_whole, chain.k + 1, attempt, -infinity());
        const Column parted = column(trial(), second + 1, second);
        if (!parted.total) return;
        if (state.infinite) {
            const Stream stream(state, chain, Purpose::SHARE);
            const double one = log_gamma(column(trial(), second + 1, first).used, stream, attempt, 0);
            const double other = log_gamma(parted.used, stream, attempt, 1), both = log_add(one, other);
            once([&] { margin(first).log_weight = log_whole + one - both, margin(second).log_weight = log_whole + other - both; });
            log_q += log_share_density(trial(), second + 1, first, second);
        }
        const double proposed = log_probability(trial(), second + 1, second + 1, chain.k + 1);
        const double first_marginal = summarise(side_statistics(0), 0), second_marginal = summarise(side_statistics(1), 1);
        const double pair = smallness(size - parted.total) + smallness(parted.total);
        const double log_ratio = proposed - current + first_marginal + second_marginal - margin(first).log_marginal - log_q;
        if (!(threshold < log_ratio + log_choice_odds(pair, all_smallness() - smallness(size) + pair))) {
            once([&] { margin(first).log_weight = log_whole; });
            return relabel(second, first, second);
        }
        once([&] { margin(first).log_marginal = first_marginal, margin(second).log_marginal = second_marginal; });
        copy_statistics(side_statistics(0), first);
        copy_statistics(side_statistics(1), second);
        adopt(1, proposed);
    }

    __device__ void try_merge(int first, int second, int attempt, double threshold) {
        const int last = chain.k_plus - 1;
        const double log_part = margin(first).log_weight, log_whole = log_add(log_part, margin(second).log_weight);
        const double pair = smallness(margin(first).occupancy) + smallness(margin(second).occupancy);
        double log_ratio = -log_choice_odds(pair, all_smallness());
        if (state.infinite) log_ratio += log_share_density(counts(), last + 1, first, second);
        const double marginal = combine(first, second);
        once([&] { margin(first).log_weight = log_whole; });
        const double proposed = log_probability(trial(), last + 1, last, chain.k - 1);
        once([&] { margin(first).log_weight = log_part; });
        const double least =
            threshold - (log_ratio + proposed - current + marginal - margin(first).log_marginal - margin(second).log_marginal);
        if (!(least < 0 && least < walk(first, second, log_whole, chain.k, attempt, least))) return;
        combine(first, second);
        copy_statistics(side_statistics(0), first);
        copy_statistics(statistics(last), second);
        once([&] {
            margin(first).log_weight = log_whole, margin(first).log_marginal = marginal;
            margin(second).log_weight = margin(last).log_weight, margin(second).log_marginal = margin(last).log_marginal;
        });
        relabel(second, first, last);
        if (second < last) fold(last, second);
        adopt(-1, proposed);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) split_merge(const __grid_constant__ State state, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& stored = state.chains[state.running[team.item]];
    if (!stored.collapsible) return;
    Moves moves{{state, stored, team}};
    const Chain& chain = moves.chain;
    for (int k = 0; k < chain.k_plus; ++k) {
        const double marginal = moves.summarise(moves.statistics(k), 0);
        moves.once([&] { moves.margin(k).log_marginal = marginal; });
    }
    moves.total_margins();
    moves.current = moves.log_probability(moves.counts(), chain.k_plus, chain.k_plus, chain.k);
    for (int attempt = 0; attempt < state.attempts; ++attempt) {
        const Words random = Stream(state, chain, Purpose::MOVE).words(attempt, 0);
        const double threshold = log(unit(random[3]));
        if (unit(random[0]) < state.split_share) {
            if (state.infinite ? chain.k_plus < MAX_STATES : chain.k < state.k_max)
                moves.try_split(unit(random[1]) * chain.k_plus, attempt, threshold);
        } else if (chain.k_plus > 1) {
            const int one = moves.pick_small(unit(random[1]));
            const int other = (one + 1 + int(unit(random[2]) * (chain.k_plus - 1))) % chain.k_plus;
            moves.try_merge(min(one, other), max(one, other), attempt, threshold);
        }
    }
    moves.once([&] { stored.k = chain.k, stored.k_plus = chain.k_plus; });
}
