// Moves the occupied states to the front, in order, with all that belongs to them.
#include "chains/labels.cuh"

// Labels only fall, so working upwards, and reading before writing, never overwrites what is still to move.
__device__ void relabel(const Arguments& args, const Chain& chain, Margin* margins, int* counts, Team team) {
    for (int row = 0; row < (args.mixture ? 1 : chain.k + 1); ++row) {
        if (row && margins[row - 1].label < 0) continue;
        const int target = row ? margins[row - 1].label + 1 : 0;
        for (int first = 0; first < chain.k; first += TEAM) {
            const int k = first + team.rank, label = k < chain.k ? margins[k].label : -1;
            const int count = label >= 0 ? counts[row * chain.room + k] : 0;
            team.sync();
            if (label >= 0) counts[target * chain.room + label] = count;
        }
    }
    const int size = args.parameter_count;
    double* parameters = args.parameters + chain.states * size;
    for (int k = 0; k < chain.k; ++k) {
        const int label = margins[k].label;
        if (label < 0) continue;
        if (team.rank == 0) margins[label].log_weight = margins[k].log_weight;
        for (int index = team.rank; index < size; index += TEAM) parameters[label * size + index] = parameters[k * size + index];
    }
    if (chain.segments == 1) relabel_path(args, chain, 0, chain.span, team);  // or its segments have been relabelled
    team.sync();
}

extern "C" __global__ void __launch_bounds__(THREADS) compact(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain chain = args.chains[team.item];
    if (chain.idle) return;
    Margin* margins = args.margins + chain.states;
    int* counts = args.counts + chain.cells;
    if (has_gaps(args, chain)) relabel(args, chain, margins, counts, team);
    for (int row = team.rank; row <= chain.k_plus; row += TEAM) {
        int departures = 0;
        for (int k = 0; k < (args.mixture && row ? 0 : chain.k_plus); ++k) departures += counts[row * chain.room + k];
        margins[row].departures = departures;
    }
}
