// Counts a chain's transitions, and from them its occupied states. Integer atomics give the same sums in any order.
#include "state.cuh"
#include "team.cuh"

constexpr int SHARED_CELLS = 33 * 32;  // larger matrices are counted in global memory

// Padding is −1, so a sequence's first state lands in the start row.
__device__ void count_path(const short* path, int span, int* counts, int stride, Team team) {
    for (int position = team.rank; position < span; position += TEAM) {
        const int current = path[position], previous = position ? path[position - 1] : PADDING;
        if (current >= 0) atomicAdd(counts + (previous + 1) * stride + current, 1);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) tally(const State state, int) {
    __shared__ int nearby[SHARED_CELLS];
    const Team team;
    Chain& chain = state.chains[state.running[team.item]];
    Margin* margins = state.margins + chain.states;
    const int size = chain.k, room = chain.room, rows = state.mixture ? 1 : size + 1;
    int* stored = state.counts + chain.cells;
    const bool fits = rows * size <= SHARED_CELLS;
    int* counts = fits ? nearby : stored;
    const int stride = fits ? size : room;
    for (int cell = team.rank; cell < rows * size; cell += TEAM) counts[cell / size * stride + cell % size] = 0;
    team.sync();
    // Two calls, so that the compiler knows which memory each one's atomics go to.
    if (fits) count_path(state.paths + chain.path, chain.span, nearby, state.mixture ? 0 : stride, team);
    else count_path(state.paths + chain.path, chain.span, stored, state.mixture ? 0 : stride, team);
    team.sync();
    for (int k = team.rank; k < size; k += TEAM) {
        int occupancy = 0;
        for (int row = 0; row < rows; ++row) occupancy += stored[row * room + k] = counts[row * stride + k];
        margins[k].occupancy = occupancy;
    }
    team.sync();
    if (team.rank) return;
    int occupied = 0;
    for (int k = 0; k < size; ++k) margins[k].label = margins[k].occupancy ? occupied++ : -1;
    chain.k_plus = occupied;
}
