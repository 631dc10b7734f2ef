// Gives a long chain's path the labels that `compact` is about to give its states.
#include "labels.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) relabel_segments(const State state, int items) {
    const Team team;
    if (team.item >= items) return;
    const Segment segment = state.segments[team.item];
    const Chain& chain = state.chains[segment.chain];
    if (!chain.idle && chain.segments > 1 && has_gaps(state, chain)) relabel_path(state, chain, segment.start, segment.stop, team);
}
