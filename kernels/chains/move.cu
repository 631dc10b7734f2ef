// Carries each chain's occupied states to the slot that the scheduler chose. Old and new slots never overlap.
#include "layout.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) move_chains(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = args.chains[team.item];
    const Slot slot = args.slots[team.item];
    const int size = chain.k_plus, count = args.parameter_count;
    for (int cell = team.rank; cell < (args.mixture ? 1 : size + 1) * size; cell += TEAM) {
        const int row = cell / size, k = cell % size;
        const Index source = chain.cells + row * chain.room + k, target = slot.cells + row * slot.room + k;
        args.counts[target] = args.counts[source], args.rows[target] = args.rows[source];
    }
    for (int cell = team.rank; cell < (chain.kept + 1) * chain.kept; cell += TEAM) {
        const int row = cell / chain.kept, k = cell % chain.kept;
        args.kept[KEPT_BLOCKS * slot.cells + row * slot.room + k] = args.kept[KEPT_BLOCKS * chain.cells + row * chain.room + k];
    }
    for (int index = team.rank; index <= size; index += TEAM)
        args.margins[slot.states + index] = args.margins[chain.states + index];
    for (int index = team.rank; index < size * count; index += TEAM)
        args.parameters[slot.states * count + index] = args.parameters[chain.states * count + index];
    for (int index = team.rank, width = args.statistic_count; index < size * width; index += TEAM)
        args.statistics[slot.states * width + index] = args.statistics[chain.states * width + index];
}
