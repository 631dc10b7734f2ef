// Expands each occupied state's log-likelihood about its parameters, along a segment of the path, a warp to a state.
#include "emissions/slots.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) expand_likelihood(const Arguments args, int) {
    const Team team;
    const Chain& chain = args.chains[args.segments[team.item].chain];
    if (chain.idle) return;
    for (int k = team.rank / WARP; k < chain.k_plus; k += TEAM / WARP) Slots{args, chain}.expand_state(team.item - chain.first_segment, k, k);
}
