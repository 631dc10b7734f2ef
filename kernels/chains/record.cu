// Where a draw is due, writes a chain's scalars to the trace, and now and then its parameters to `parameter_draws`.
#include "layout.cuh"
#include "team.cuh"

// Copies the parameters, unpadded, and returns their place. gpuhmm/engine/sampling/parameter_draws.py gives the layout.
__device__ int keep(const Arguments& args, const Chain& chain, Team team) {
    const int size = chain.k, count = args.parameter_count, rows = args.mixture ? 1 : size + 1;
    const int effects = chain.members ? (chain.members + 1) * args.effect_count : 0;
    const int place = team.sum(team.rank ? 0 : atomicAdd(args.parameter_draws_length, size * (count + 1 + rows) + effects));
    double* target = args.parameter_draws + place;
    for (int index = team.rank; index < effects; index += TEAM) target[size * (count + 1 + rows) + index] = args.effects[chain.effects + index];
    for (int index = team.rank; index < size * count; index += TEAM) target[index] = args.parameters[chain.states * count + index];
    for (int k = team.rank; k < size; k += TEAM) target[size * count + k] = args.margins[chain.states + k].occupancy;
    for (int cell = team.rank; cell < rows * size; cell += TEAM)
        target[size * (count + 1) + cell] = args.rows[chain.cells + cell / size * chain.room + cell % size];
    return place;
}

extern "C" __global__ void __launch_bounds__(THREADS) record(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (chain.idle || chain.sweep != chain.next_draw) return;
    double log_likelihood = 0;
    for (int lane = team.rank; lane < chain.lanes; lane += TEAM)
        log_likelihood += args.lanes[chain.first_lane + lane].log_likelihood;
    log_likelihood = team.sum(log_likelihood);
    int k_plus = 0;
    for (int k = team.rank; k < chain.k; k += TEAM) k_plus += args.margins[chain.states + k].occupancy > 0;
    k_plus = team.sum(k_plus);
    const int place = chain.sweep == chain.next_keep ? keep(args, chain, team) : -1;
    team.sync();
    if (team.rank) return;
    const Index index = Index(chain.recorded++) * args.chain_count + team.item;
    args.trace[index] = {
        log_likelihood, float(chain.alpha), float(chain.stickiness), float(chain.gamma), short(chain.k), short(k_plus)};
    args.places[index] = place;
    chain.next_draw += chain.draw_every;
    if (place >= 0) chain.next_keep += chain.keep_every;
}
