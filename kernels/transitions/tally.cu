// Counts a chain's transitions, and from them its occupied states.
#include "transitions/counting.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) tally(const Arguments args, int) {
    const Team team;
    Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    if (chain.segments == 1) {  // a longer chain's segments have been counted
        const Counter counter{args, chain, team};
        counter.clear();
        team.sync();
        counter.add(0, chain.span);
        team.sync();
    }
    Margin* margins = args.margins + chain.states;
    for (int k = team.rank; k < chain.k; k += TEAM) {
        int occupancy = 0;
        for (int row = 0; row < (args.mixture ? 1 : chain.k + 1); ++row) occupancy += args.counts[chain.cells + row * chain.room + k];
        margins[k].occupancy = occupancy;
    }
    team.sync();
    if (team.rank) return;
    int occupied = 0;
    for (int k = 0; k < chain.k; ++k) margins[k].label = margins[k].occupancy || args.in_place ? occupied++ : -1;
    chain.k_plus = occupied;
}
