// Holds a chain whose new K has outgrown its slot or block, and lets it go on once the scheduler has made room.
#include "layout.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) check_room(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (chain.idle == FINISHED) return;
    chain.peak = max(chain.peak, chain.k);
    chain.idle = chain.k > chain.limit ? WAITING : SWEEPING;
}
