// Takes a turn of the update of the slopes on the transitions, a thread to a cell.
#include "elementary.cuh"
#include "random.cuh"
#include "team.cuh"
#pragma python gpuhmm.backends.transitions.slopes draw_log_total update_cell

extern "C" __global__ void __launch_bounds__(THREADS) update_slopes(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    for (int cell = team.rank; cell < chain.k * chain.k; cell += TEAM)
        update_cell(args, chain, cell, draw_log_total(args, chain, cell / chain.k));
    team.sync();
    if (team.rank == 0) ++chain.turn;
}
