// Accepts or refuses the effects that were proposed for a chain's members.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.members.effects judge

extern "C" __global__ void __launch_bounds__(THREADS) judge_effects(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[team.item];
    if (chain.idle || !chain.members) return;
    judge(args, chain, team.rank, TEAM, [&](double value) { return team.sum(value); }, [&] { team.sync(); });
}
