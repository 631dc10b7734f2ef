// Metropolis proposals that split one state in two, or merge two. gpuhmm/backends/cpu/split_merge/split_merge.py explains them.
#include "split_merge/new_states.cuh"
#include "split_merge/tasks.cuh"
#pragma python gpuhmm.backends.transitions.stationary try_rows

enum { THRESHOLD = 1, ANCHOR, PURSUIT };  // an attempt's random numbers, after those that choose its states

__device__ inline double smallness(int occupancy) { return 1 / sqrt(double(occupancy)); }

struct Proposals : NewStates {
    __device__ double level(int purpose) const { return uniform(Stream(chain, Purpose::ATTEMPT), proposal.attempt, purpose); }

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

    __device__ double log_choice_odds(int first, int second, double total) const {
        return log((1 - chain.split_share) / chain.split_share * smallness(second) / total * (first + second) / second);
    }

    __device__ double log_share_density(const int* matrix, int size, int first, int second) const {
        const double one = margin(first).log_weight, other = margin(second).log_weight;
        const int a = column(matrix, size, first).used, b = column(matrix, size, second).used;
        const double log_beta = log_rising(1, a - 1) - log_rising(b, a);
        return (a - 1) * one + (b - 1) * other - (a + b - 1) * log_add(one, other) - log_beta;
    }

    // Moves one label's trial counts to another.
    __device__ void fold(int source, int target) const {
        const auto shift = [&](int from, int to) { trial()[to] += trial()[from], trial()[from] = 0; };
        const int room = chain.room;
        each(rows(chain.k_plus), [&](int row) { shift(row * room + source, row * room + target); });
        each(args.mixture ? 0 : chain.k_plus, [&](int k) { shift((source + 1) * room + k, (target + 1) * room + k); });
    }

    __device__ void total_margins() const {
        const int size = chain.k_plus;
        each(size + 1, [&](int index) {
            if (index < size) margin(index).occupancy = column(counts(), size, index).total;
            margin(index).departures = index < rows(size) ? row_total(counts(), size, index) : 0;
        });
    }

    __device__ void adopt(int change, double proposed) {
        once([&] { chain.k_plus += change, chain.k += change; });
        proposal.current = proposed;
        each_cell(chain.k_plus, [&](int, int, int cell) { counts()[cell] = trial()[cell]; });
        total_margins();
    }

    __device__ void begin() {
        for (int k = 0; k < chain.k_plus; ++k) {
            const double marginal = marginal_of(statistics(k), k, -1);
            once([&] { margin(k).log_marginal = marginal; });
        }
        total_margins();
        proposal.current = log_probability(counts(), chain.k_plus, chain.k_plus, chain.k);
        proposal.sweep = chain.sweep, proposal.attempt = -1, proposal.task = NOTHING;
    }

    // Begins the next attempt, if any is left.
    __device__ void propose() {
        proposal.task = NOTHING;
        if (++proposal.attempt == chain.attempts) return;
        const Words random = Stream(chain, Purpose::ATTEMPT).words(proposal.attempt, 0);
        if (unit(random[0]) < chain.split_share) {
            if (args.infinite ? chain.k_plus >= MAX_STATES : chain.k >= args.k_max) return;
            proposal.first = unit(random[1]) * chain.k_plus, proposal.second = chain.k_plus;
            proposal.least = -infinity(), proposal.task = FIND;
        } else if (chain.k_plus > 1) {
            proposal.second = pick_small(unit(random[1]));
            proposal.first = (proposal.second + 1 + int(unit(random[2]) * (chain.k_plus - 1))) % chain.k_plus;
            proposal.log_ratio = log_merge_ratio(), proposal.passes = 0, proposal.task = EXPAND;
            if (!EXPANSION_COUNT) return;
            const int smaller = min(margin(proposal.first).occupancy, margin(proposal.second).occupancy);
            const double log_chance = log_pursuit(proposal.log_ratio, proposal.first, proposal.second, smaller);
            proposal.log_ratio -= log_chance, proposal.task = NOTHING;
            if (log(level(PURSUIT)) < log_chance) follow_pass();
        }
    }

    // A split has been dealt, and is decided. A merge is dealt next, unless even a certain deal wouldn't save it.
    __device__ void end_passes() {
        if (!is_split()) proposal.least = log(level(THRESHOLD)) - proposal.log_ratio, proposal.task = proposal.least < 0 ? FIND : NOTHING;
        else if (decide_split()) proposal.task = NOTHING;
        else proposal.task = RELABEL, proposal.last = proposal.second;
    }

    // All of it but the deal's probability and the passes' part. The merge's counts and statistics are left on trial.
    __device__ double log_merge_ratio() {
        const Margin &first = margin(proposal.first), &second = margin(proposal.second);
        double log_ratio = -log_choice_odds(first.occupancy, second.occupancy, all_smallness());
        if (args.infinite) log_ratio += log_share_density(counts(), chain.k_plus, proposal.first, proposal.second);
        each_cell(chain.k_plus, [&](int, int, int cell) { trial()[cell] = counts()[cell]; });
        fold(max(proposal.first, proposal.second), whole());
        each(STATISTIC_COUNT, [&](int i) { merged_statistics()[i] = statistics(proposal.first)[i] + statistics(proposal.second)[i]; });
        const double log_part = margin(whole()).log_weight;
        once([&] { margin(whole()).log_weight = log_add(first.log_weight, second.log_weight); });
        proposal.proposed = log_probability(trial(), chain.k_plus, chain.k_plus - 1, chain.k - 1);
        once([&] { margin(whole()).log_weight = log_part; });
        clone_first();
        const double marginal = marginal_of(merged_statistics(), chain.k_plus, 2 * proposal.attempt);
        once([&] { margin(chain.k_plus).log_marginal = marginal; });
        log_ratio += marginal - first.log_marginal - second.log_marginal;
        return log_ratio + proposal.proposed - proposal.current;
    }

    // Chooses it uniformly from the points that the segments have just counted, and begins the deal there.
    __device__ void place_anchor() {
        int rank = level(ANCHOR) * margin(is_split() ? proposal.first : proposal.second).occupancy, index = 0;
        for (; index + TEAM < chain.segments; index += TEAM) {
            const int passed = team.sum(segment(index + team.rank).members);
            if (rank < passed) break;
            rank -= passed;
        }
        while (index < chain.segments - 1 && rank >= segment(index).members) rank -= segment(index++).members;
        proposal.anchor_segment = index, proposal.anchor_rank = rank;
        proposal.task = DEAL, proposal.stride = 0, proposal.dealt = 0, proposal.log_q = 0;
        each(2 * STATISTIC_COUNT, [&](int entry) { sums(chain.segments)[entry] = 0; });
        each(tally_count(), [&](int entry) { tallies(chain.segments)[entry] = 0; });
    }

    __device__ void add_dealt_segments() {
        const int count = proposal.stride ? (chain.segments - 1 + proposal.stride) / (2 * proposal.stride) : 1;
        const auto dealt = [&](int place) { return (proposal.anchor_segment + (2 * place + 1) * proposal.stride) % chain.segments; };
        const auto total = [&](auto* parts, int size, int entry) {
            auto sum = parts[Index(chain.segments) * size + entry];
#pragma unroll 4
            for (int place = 0; place < count; ++place) sum += parts[Index(dealt(place)) * size + entry];
            parts[Index(chain.segments) * size + entry] = sum;
        };
        each(2 * STATISTIC_COUNT, [&](int entry) { total(sums(0), 2 * STATISTIC_COUNT, entry); });
        each(tally_count(), [&](int entry) { total(tallies(0), tally_count(), entry); });
        double log_q = 0;
        int members = 0;
        each(count, [&](int place) { log_q += segment(dealt(place)).log_q, members += segment(dealt(place)).members; });
        proposal.log_q += team.sum(log_q), proposal.dealt += team.sum(members);
    }

    // Deals the segments halfway between those dealt so far, or decides.
    __device__ void follow_deal() {
        add_dealt_segments();
        int stride = max(proposal.stride, 1);
        while (!proposal.stride && stride < chain.segments) stride *= 2;
        proposal.stride = stride / 2;
        if (!is_split() && !(proposal.least < proposal.log_q)) proposal.task = NOTHING;
        else if (proposal.stride) return;
        else if (!is_split()) {
            if (has_rows(-1, max(proposal.first, proposal.second))) accept_merge();
            else proposal.task = NOTHING;
        } else {
            clone_first();
            proposal.log_ratio = -proposal.log_q, proposal.passes = 0, proposal.task = EXPAND;
            if (EXPANSION_COUNT) follow_pass();
        }
    }

    // Under a stationary start, a proposal that has passed must pass again with fresh rows.
    __device__ bool has_rows(int change, int gone) {
        if constexpr (STATIONARY) {
            if (!from_one([&] { return try_rows(args, chain, trial(), chain.k_plus + change, chain.k + change, gone, proposal.attempt); })) return false;
            once([&] { chain.kept = chain.k + change; });
        }
        return true;
    }

    __device__ bool decide_split() {
        const int first = proposal.first, second = proposal.second, *tallied = tallies(chain.segments);
        each_cell(second + 1, [&](int row, int k, int cell) {
            trial()[cell] = is_member(k)         ? tallied[row * TALLY_FIELDS + ENTRIES + (k == second)]
                            : is_member(row - 1) ? tallied[k * TALLY_FIELDS + EXITS + (row - 1 == second)]
                                                 : counts()[cell];
        });
        const Column stayed = column(trial(), second + 1, first), parted = column(trial(), second + 1, second);
        if (!stayed.total) return false;
        const double log_whole = margin(first).log_weight;
        const double total = all_smallness() - smallness(stayed.total + parted.total) + smallness(stayed.total) + smallness(parted.total);
        double log_ratio = log_choice_odds(stayed.total, parted.total, total);
        if (args.infinite) {
            const Stream stream(chain, Purpose::SHARE);
            const double one = draw_log_gamma(stayed.used, stream, proposal.attempt, 0);
            const double other = draw_log_gamma(parted.used, stream, proposal.attempt, 1), both = log_add(one, other);
            once([&] { margin(first).log_weight = log_whole + one - both, margin(second).log_weight = log_whole + other - both; });
            log_ratio -= log_share_density(trial(), second + 1, first, second);
        }
        const double proposed = log_probability(trial(), second + 1, second + 1, chain.k + 1), *both = sums(chain.segments);
        const double first_marginal = marginal_of(both, second + 1, 2 * proposal.attempt);
        const double second_marginal = marginal_of(both + STATISTIC_COUNT, second + 2, 2 * proposal.attempt + 1);
        log_ratio += proposed - proposal.current + first_marginal + second_marginal - margin(first).log_marginal;
        if (EXPANSION_COUNT) log_ratio += log_pursuit(-log_ratio, second + 1, second + 2, min(stayed.total, parted.total));
        if (!(log(level(THRESHOLD)) < log_ratio + proposal.log_ratio && has_rows(1, -1))) {
            once([&] { margin(first).log_weight = log_whole; });
            return false;
        }
        once([&] { margin(first).log_marginal = first_marginal, margin(second).log_marginal = second_marginal; });
        copy_state(both, second + 1, first);
        copy_state(both + STATISTIC_COUNT, second + 2, second);
        adopt(1, proposed);
        return true;
    }

    // The lower label stays, and the last takes the place of the higher.
    __device__ void accept_merge() {
        const int kept = whole(), gone = max(proposal.first, proposal.second), last = chain.k_plus - 1;
        const double marginal = margin(chain.k_plus).log_marginal;
        once([&] {
            margin(kept).log_weight = log_add(margin(kept).log_weight, margin(gone).log_weight), margin(kept).log_marginal = marginal;
            margin(gone).log_weight = margin(last).log_weight, margin(gone).log_marginal = margin(last).log_marginal;
        });
        copy_state(merged_statistics(), chain.k_plus, kept);
        copy_state(statistics(last), last, gone);
        if (gone < last) fold(last, gone);
        adopt(-1, proposal.proposed);
        proposal.task = RELABEL, proposal.last = last;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) split_merge(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& stored = args.chains[team.item];
    if (stored.idle || !stored.attempts) return;
    __shared__ Chain copies[THREADS / TEAM];  // in registers, it would make the Metropolis families' proposals spill
    Chain& chain = copies[threadIdx.x / TEAM];
    Proposals proposals{{{{args, chain, team}, args.proposals[team.item]}}};
    proposals.once([&] { chain = stored; });
    const Proposal& proposal = proposals.proposal;
    if (proposal.sweep != chain.sweep) proposals.begin();
    while (proposal.attempt < chain.attempts) {
        if (proposal.task == FIND) proposals.place_anchor();
        else if (proposal.task == DEAL) proposals.follow_deal();
        else if (EXPANSION_COUNT && proposal.task == EXPAND) proposals.follow_pass();
        else proposals.propose();
        if (proposal.task == EXPAND && (!EXPANSION_COUNT || proposal.passes > MERGE_PASSES + proposals.is_split())) proposals.end_passes();
        if (proposal.task == NOTHING || (proposal.task == FIND && chain.segments == 1)) continue;
        if (chain.segments > 1 && !(proposal.task == DEAL && proposal.stride == 0)) break;
        do_task(proposals, proposal.anchor_segment);
    }
    proposals.once([&] { stored.k = chain.k, stored.k_plus = chain.k_plus, stored.kept = chain.kept, args.proposals[team.item] = proposal; });
}
