// Copies a chain's parameters, unpadded, to its place in `kept`. gpuhmm/engine/kept.py gives the layout.
#include "state.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) keep(const State state, int items) {
    const Team team;
    if (team.item >= items) return;
    const Chain& chain = state.chains[state.running[team.item]];
    double* kept = state.kept + state.places[team.item];
    const int size = state.sizes[chain.number], count = state.parameter_count;
    for (int index = team.rank; index < size * count; index += TEAM) kept[index] = state.parameters[chain.states * count + index];
    for (int k = team.rank; k < size; k += TEAM) kept[size * count + k] = state.margins[chain.states + k].occupancy;
    for (int cell = team.rank; cell < (state.mixture ? 1 : size + 1) * size; cell += TEAM)
        kept[size * (count + 1) + cell] = state.rows[chain.cells + cell / size * chain.room + cell % size];
}
