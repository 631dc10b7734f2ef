// Gives a long chain's path the labels that `compact` is about to give its states.
#include "chains/labels.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) relabel_segments(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    const Segment segment = args.segments[team.item];
    const Chain& chain = args.chains[segment.chain];
    if (!chain.idle && chain.segments > 1 && has_gaps(args, chain)) relabel_path(args, chain, segment.start, segment.stop, team);
}
