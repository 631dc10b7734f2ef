// Fills in the weights and rows of the states that `count_states` found were needed.
#include "transitions/sticks.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) make_states(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    Margin* margins = args.margins + chain.states;
    const int old = chain.k_plus;
    for (int k = old; k < chain.k && team.rank == 0; ++k) {
        const double kept = log_kept(args, chain, k);
        margins[k].log_weight = margins[k].log_tail + log(-expm1(kept));
        margins[k + 1].log_tail = margins[k].log_tail + kept;
    }
    team.sync();
    const Stream stream(chain, Purpose::ROWS);
    for (int row = old + 1, k = team.rank;; k += TEAM) {  // a new row r is born with r cells
        while (k >= row) k -= row++;
        if (row > chain.k) break;
        args.log_rows[chain.cells + row * chain.room + k] =
            draw_log_gamma(prior_count(args, chain, row, k, chain.k), stream, cell_number(row, k), 0);
    }
    team.sync();
    for (int row = team.rank; row <= chain.k; row += TEAM) {
        const Index first = chain.cells + row * chain.room;
        const Tail walk = walk_row(args, chain, row, margins[max(old, row)].log_tail, true);
        for (int k = walk.needed; k < chain.k; ++k) args.rows[first + k] = 0;
        if (row > old) normalise(args, first, row, -infinity(), walk.log_head);
    }
}
