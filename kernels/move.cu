// Carries each chain's occupied states to the slot that the scheduler chose. Old and new slots never overlap.
#include "state.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) move_chains(const State state, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = state.chains[team.item];
    const Slot slot = state.slots[team.item];
    const int size = chain.k_plus, count = state.parameter_count;
    for (int cell = team.rank; cell < (state.mixture ? 1 : size + 1) * size; cell += TEAM) {
        const int row = cell / size, k = cell % size;
        const Index source = chain.cells + row * chain.room + k, target = slot.cells + row * slot.room + k;
        state.counts[target] = state.counts[source], state.rows[target] = state.rows[source];
    }
    for (int index = team.rank; index <= size; index += TEAM)
        state.margins[slot.states + index] = state.margins[chain.states + index];
    for (int index = team.rank; index < size * count; index += TEAM)
        state.parameters[slot.states * count + index] = state.parameters[chain.states * count + index];
    for (int index = team.rank, width = state.statistic_count; index < size * width; index += TEAM)
        state.statistics[slot.states * width + index] = state.statistics[chain.states * width + index];
}
