// Writes a chain's scalars to the trace.
#include "state.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) record(const State state, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = state.chains[state.running[team.item]];
    double log_likelihood = 0;
    for (int lane = team.rank; lane < chain.lanes; lane += TEAM)
        log_likelihood += state.lanes[chain.first_lane + lane].log_likelihood;
    log_likelihood = team.sum(log_likelihood);
    if (team.rank == 0)
        state.trace[state.trace_start + state.running[team.item]] = {
            log_likelihood, float(chain.alpha), float(chain.stickiness), float(chain.gamma), short(chain.k), short(chain.k_plus)};
}
