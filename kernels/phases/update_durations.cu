// Draws each state's shape and mean length of visit, given the path.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.phases.durations update

extern "C" __global__ void __launch_bounds__(THREADS) update_durations(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[team.item];
    if (!chain.idle) update(args, chain, team.rank, TEAM, [&](double value) { return team.sum(value); }, [&] { team.sync(); });
}
