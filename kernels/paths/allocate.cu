// Allocates a mixture's points, a thread to a point. Working the densities out again costs less than storing them.
#include "family.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) allocate_points(const Arguments args, int) {
    __shared__ float weights[MAX_STATES];
    const Team team;
    Lane& lane = args.lanes[args.order[team.item]];
    const Chain& chain = args.chains[lane.chain];
    if (chain.idle) return;
    const int states = chain.k;
    for (int k = team.rank; k < states; k += TEAM) weights[k] = LOG2E * args.log_rows[chain.cells + k];
    team.sync();
    double log2_likelihood = 0;
    for (int position = lane.start + team.rank; position < lane.start + lane.length; position += TEAM) {
        const float* observation = args.values + (chain.values + position) * FEATURE_COUNT;
        const auto score = [&](int k) {
            return log_density(args.coefficients + (chain.states + k) * COEFFICIENT_COUNT, observation) + weights[k];
        };
        float shift = -infinity(), total = 0, passed = 0;
        const auto share = [&](int k) { return exp2f(fmaxf(score(k) - shift, LEAST_POWER)); };
        for (int k = 0; k < states; ++k) shift = fmaxf(shift, score(k));
        for (int k = 0; k < states; ++k) total += share(k);
        const float target = unit_float(Stream(chain, Purpose::PATH).step_word(position)) * total;
        int picked = 0;
        while (picked < states - 1 && (passed += share(picked)) <= target) ++picked;
        args.paths[chain.path + position] = picked;
        log2_likelihood += double(shift) + log2f(total);
    }
    log2_likelihood = team.sum(log2_likelihood);
    if (team.rank == 0) lane.log_likelihood = LN2 * log2_likelihood;
}
