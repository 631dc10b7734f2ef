// The proposal of a split: a warp deals a segment's members between two sides. gpuhmm/backends/cpu/split_merge/deal.py explains it.
//
// Each pass takes 32 members at a time. The backward one is a scan over products of 2 × 2 matrices. In the forward one
// each thread draws its side for both sides of the member before, and two ballots settle which draws count.
#pragma once
#include "emissions/gathering.cuh"
#include "split_merge/sides.cuh"

constexpr float MOST_LOG2_ODDS = 60;
constexpr double CERTAIN = 1e100;
constexpr int STEP_FLOATS = 5;  // of scratch, as in gpuhmm/backends/cuda/workspace.py, which also counts these:
constexpr int WORK_FLOATS = 4 * (STATISTIC_COUNT + PARAMETER_COUNT) + 2 * COEFFICIENT_COUNT;
constexpr int RUN_BLOCKS = 16;  // block b of a run of 64 members serves members b, b + 16, b + 32 and b + 48

// Scaled to sum to 1.
__device__ inline Matrix operator*(Matrix left, Matrix right) {
    const Matrix product = {left.stays * right.stays + left.crosses * right.returns, left.stays * right.crosses + left.crosses * right.remains,
                            left.returns * right.stays + left.remains * right.returns, left.returns * right.crosses + left.remains * right.remains};
    const double unit = 1 / (product.stays + product.crosses + product.returns + product.remains);
    return {product.stays * unit, product.crosses * unit, product.returns * unit, product.remains * unit};
}

struct Deal {
    const Sides& sides;
    const int index, start, stop, rank;
    short* const path;
    double* const odds;  // two for each member, by the side of the member before
    int* const listed;   // the members' positions, in order of time
    int count = 0, turn = 0, anchor = -1;  // `turn` is the anchor's place in that list

    __device__ Deal(const Sides& sides, int index)
        : sides(sides), index(index), start(sides.segment(index).start), stop(sides.segment(index).stop), rank(sides.team.rank),
          path(sides.args.paths + sides.chain.path),
          odds(reinterpret_cast<double*>(sides.args.scratch + (sides.chain.path + start) * STEP_FLOATS +
                                         Index(sides.chain.first_segment + index) * WORK_FLOATS)),
          listed(reinterpret_cast<int*>(odds + 2 * (stop - start))) {}

    __device__ double* work() const { return reinterpret_cast<double*>(listed + (stop - start)); }
    __device__ float* coefficients() const { return reinterpret_cast<float*>(work() + 2 * (STATISTIC_COUNT + PARAMETER_COUNT)); }
    __device__ const float* values() const { return sides.slots().completed(); }
    __device__ int position_of(int member) const { return listed[member + turn - (member + turn < count ? 0 : count)]; }
    __device__ int previous_of(int position) const { return sides.args.mixture || !position ? PADDING : path[position - 1]; }
    __device__ int following_of(int position) const { return sides.args.mixture ? PADDING : path[position + 1]; }

    __device__ bool is_dealt(int segment) const {
        return sides.proposal.stride && !(sides.distance_from_anchor(segment) & (2 * sides.proposal.stride - 1));
    }

    // Whether a member just before, or just after, has its side by the time that this one is dealt.
    __device__ bool follows_dealt(int position) const { return position != anchor && (position != start || is_dealt(index - 1)); }
    __device__ bool precedes_dealt(int position) const { return position + 1 == anchor || (position + 1 == stop && is_dealt(index + 1)); }

    __device__ void list_members() {
        const Proposal& proposal = sides.proposal;
        const int anchored = index != proposal.anchor_segment ? MAX_STATES : sides.is_split() ? proposal.first : proposal.second;
        for (int first = start, passed = 0; first < stop; first += WARP) {
            const int label = first + rank < stop ? path[first + rank] : PADDING;
            const unsigned members = __ballot_sync(~0u, sides.is_member(label)), candidates = __ballot_sync(~0u, label == anchored);
            const int place = count + __popc(members & sides.team.earlier());
            if (sides.is_member(label)) listed[place] = first + rank;
            if (label == anchored && passed + __popc(candidates & sides.team.earlier()) == proposal.anchor_rank) turn = place;
            count += __popc(members), passed += __popc(candidates);
        }
        turn = sides.team.sum(turn);
        sides.team.sync();
        if (index == proposal.anchor_segment) anchor = listed[turn];
    }

    __device__ Matrix step_matrix(const Weights& weights, int position, bool last) const {
        const int following = following_of(position);
        Matrix matrix = weights.before(following);
        if (last && sides.is_member(following)) {  // the next step is not in the round
            const bool known = precedes_dealt(position);
            const double first = !known || following == sides.proposal.first, second = !known || following == sides.proposal.second;
            matrix = {matrix.stays * first + matrix.crosses * second, 0, matrix.returns * first + matrix.remains * second, 0};
        }
        const float* observation = values() + Index(position) * FEATURE_COUNT;
        const float log2_ratio = deal_density(coefficients() + COEFFICIENT_COUNT, observation) - deal_density(coefficients(), observation);
        const double ratio = exp2f(fminf(fmaxf(log2_ratio, -MOST_LOG2_ODDS), MOST_LOG2_ODDS));
        return {matrix.stays, matrix.crosses, matrix.returns * ratio, matrix.remains * ratio};
    }

    __device__ double entry_odds(const Weights& weights, int position, bool linked, bool after_second) const {
        const int previous = previous_of(position);
        if (!sides.is_member(previous)) return weights.after_other(previous);
        if (!linked && !follows_dealt(position)) return weights.unknown_before();
        return weights.after_member(linked ? after_second : previous == sides.proposal.second);
    }

    __device__ void pass_back(int begin, int end) const {
        const Weights weights(sides, index);
        double carried = 1;  // the odds of the member after these 32
        for (int top = end - 1; top >= begin; top -= WARP) {
            const int member = top - rank, position = position_of(max(member, begin));
            Matrix product = step_matrix(weights, position, member == end - 1 || position + 1 == stop);
#pragma unroll
            for (int distance = 1; distance < WARP; distance *= 2) {
                const auto from = [&](double value) { return __shfl_sync(~0u, value, max(rank - distance, 0)); };
                const Matrix later = {from(product.stays), from(product.crosses), from(product.returns), from(product.remains)};
                if (rank >= distance) product = product * later;
            }
            const double second_odds = (product.returns + product.remains * carried) / (product.stays + product.crosses * carried);
            carried = __shfl_sync(~0u, second_odds, WARP - 1);
            if (member < begin) continue;
            const bool linked = member > begin && position != start;
            odds[2 * member] = second_odds * entry_odds(weights, position, linked, false);
            odds[2 * member + 1] = second_odds * entry_odds(weights, position, linked, true);
        }
    }

    // Given each thread's side after a first and after a second, and the side before thread 0's.
    __device__ bool settle(bool after_first, bool after_second, bool carried) const {
        const unsigned firsts = __ballot_sync(~0u, after_first), seconds = __ballot_sync(~0u, after_second);
        const unsigned so_far = sides.team.earlier() | 1u << rank, fixed = ~(firsts ^ seconds) & so_far;
        const int from = fixed ? WARP - 1 - __clz(fixed) : 0;  // the last thread whose side is the same either way
        return (fixed ? firsts >> from & 1 : carried) ^ (__popc((firsts & ~seconds & so_far) >> from) & 1);
    }

    // Returns the log probability of the round's sides.
    __device__ double pass_forward(int begin, int end) const {
        const Proposal& proposal = sides.proposal;
        const Stream stream(sides.chain, Purpose::SIDES);
        double log_q = 0;
        bool carried = false;
        for (int first = begin; first < end; first += WARP) {
            const int member = min(first + rank, end - 1), position = position_of(member);
            const double after_first = odds[2 * member], after_second = odds[2 * member + 1];
            bool side;
            if (sides.is_split()) {
                const Words block = stream.words(member / (4 * RUN_BLOCKS) * RUN_BLOCKS + member % RUN_BLOCKS, index, proposal.attempt);
                const double level = unit(block.choose(member / RUN_BLOCKS));
                side = settle(level * (1 + after_first) < after_first, level * (1 + after_second) < after_second, carried);
                if (first + rank < end && side) path[position] = proposal.second;
            } else {
                side = path[position] == proposal.second;
            }
            const unsigned seconds = __ballot_sync(~0u, side);
            const double second_odds = (rank ? seconds >> (rank - 1) & 1 : carried) ? after_second : after_first;
            if (first + rank < end) log_q += log((side ? second_odds : 1) / (1 + second_odds));
            carried = seconds >> (WARP - 1);
        }
        return sides.team.sum(log_q);
    }

    // A transition between two members is counted with the one that is dealt later.
    __device__ void add_round(int begin, int end) const {
        const int second = sides.proposal.second;
        int* tallies = sides.tallies(index);
        for (int member = begin + rank; member < end; member += WARP) {
            const int position = position_of(member), previous = previous_of(position), following = following_of(position);
            const int label = path[position], side = label == second;
            if (!sides.is_member(previous) || follows_dealt(position)) atomicAdd(tallies + (previous + 1) * TALLY_FIELDS + ENTRIES + side, 1);
            if (!sides.is_member(following) && following != PADDING) atomicAdd(tallies + following * TALLY_FIELDS + EXITS + side, 1);
            if (sides.is_member(following) && precedes_dealt(position))
                atomicAdd(tallies + (label + 1) * TALLY_FIELDS + ENTRIES + (following == second), 1);
        }
        const Gatherer gatherer{values()};
#pragma unroll 1
        for (int side = 0; side < 2; ++side)
            gatherer.add(sides.sums(index) + side * STATISTIC_COUNT, begin, end, [&](int member) {
                const int position = position_of(member);
                return (path[position] == second) == side ? position : PASSED_OVER;
            });
    }

    __device__ void run() {
        const Proposal& proposal = sides.proposal;
        sides.each(2 * STATISTIC_COUNT, [&](int entry) { sides.sums(index)[entry] = 0; });
        sides.each(sides.tally_count(), [&](int entry) { sides.tallies(index)[entry] = 0; });
        list_members();
        double log_q = 0;
        for (int begin = 0, end; begin < count && proposal.log_q + log_q > proposal.least; begin = end) {
            if (anchor >= 0 && !begin) {
                end = 1;
                if (rank < 2) odds[rank] = CERTAIN;
            } else {
                end = min(2 * begin + proposal.dealt, count);
                sides.freeze_densities(index, work(), coefficients());
                pass_back(begin, end);
            }
            sides.team.sync();
            log_q += pass_forward(begin, end);
            sides.team.sync();
            add_round(begin, end);
        }
        sides.once([&] { sides.segment(index).log_q = log_q, sides.segment(index).members = count; });
    }
};
