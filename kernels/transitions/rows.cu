// Draws the start row and the transition rows from their Dirichlet conditionals, in logs.
#include "transitions/dirichlet.cuh"
#include "random.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) draw_rows(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    const Stream stream(chain, Purpose::ROWS);
    const int size = args.infinite ? chain.k_plus : chain.k, rows = args.mixture ? 1 : size + 1;
    for (int cell = team.rank; cell < rows * size; cell += TEAM) {
        const int row = cell / size, k = cell % size;
        const Index at = chain.cells + row * chain.room + k;
        const int count = row <= chain.k_plus && k < chain.k_plus ? args.counts[at] : 0;
        args.log_rows[at] = draw_log_gamma(prior_count(args, chain, row, k, chain.k) + count, stream, cell_number(row, k), 0);
    }
    team.sync();
    for (int row = team.rank; row < rows; row += TEAM) {
        double log_rest = -infinity();
        if (args.infinite)
            log_rest = draw_log_gamma(chain.alpha * exp(args.margins[chain.states + size].log_tail), stream,
                                 cell_number(row, MAX_STATES), 0);
        args.margins[chain.states + row].log_rest = normalise(args, chain.cells + row * chain.room, size, log_rest, 0);
    }
}
