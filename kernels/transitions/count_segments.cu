// Adds a segment's transitions to its long chain's counts.
#include "transitions/counting.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) count_segments(const Arguments args, int) {
    const Team team;
    const Segment segment = args.segments[team.item];
    const Chain& chain = args.chains[segment.chain];
    if (!chain.idle && chain.segments > 1) Counter{args, chain, team}.add(segment.start, segment.stop);
}
