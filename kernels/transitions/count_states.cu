// Finds how many states the slices need, so that the scheduler can make room before they are made. A thread to a row.
#include "transitions/sticks.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) count_states(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (chain.idle) return;
    float least = 1;
    for (int index = team.rank; index < chain.segments; index += TEAM)
        least = fminf(least, args.segments[chain.first_segment + index].least_slice);
    least = team.reduce(least, [](float left, float right) { return fminf(left, right); });
    if (team.rank == 0) chain.least_slice = least;
    team.sync();
    int needed = chain.k_plus, broken = chain.k_plus;
    double log_tail = args.margins[chain.states + chain.k_plus].log_tail;
    for (int first = 0; first <= needed && needed <= MAX_STATES;) {
        const int row = first + team.rank, known = needed;  // a row that isn't yet known to be needed must wait
        if (row <= known) {
            while (broken < row) log_tail += log_kept(args, chain, broken++);
            needed = max(needed, walk_row(args, chain, row, log_tail, false).needed);
        }
        needed = team.reduce(needed, [](int left, int right) { return max(left, right); });
        first = min(first + TEAM, known + 1);
    }
    if (team.rank == 0) chain.k = needed;
}
