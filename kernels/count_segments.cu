// Adds a segment's transitions to its long chain's counts.
#include "counting.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) count_segments(const State state, int) {
    const Team team;
    const Segment segment = state.segments[team.item];
    const Chain& chain = state.chains[segment.chain];
    if (!chain.idle && chain.segments > 1) Counter{state, chain, team}.add(segment.start, segment.stop);
}
