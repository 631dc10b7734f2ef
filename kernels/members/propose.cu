// Draws how far a chain's members differ, and proposes new effects for them.
#include "family.cuh"
#include "team.cuh"

// The CPU finds the family through the arguments.
__device__ inline double slide(const Arguments&, double* priors, double* shared, double* parameters, double* moves, int sign, int k) {
    return slide(priors, shared, parameters, moves, sign, k);
}

#pragma python gpuhmm.backends.members.effects propose

extern "C" __global__ void __launch_bounds__(THREADS) propose_effects(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[team.item];
    if (chain.idle || !chain.members) return;
    propose(args, chain, team.rank, TEAM, [&](double value) { return team.sum(value); }, [&] { team.sync(); });
}
