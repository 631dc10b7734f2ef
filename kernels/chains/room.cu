// Holds a chain whose new K has outgrown its slot or block, and lets it go on once the scheduler has made room.
#include "layout.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) check_room(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Chain& chain = args.chains[team.item];
    if (chain.idle == FINISHED) return;
    const int needed = max(chain.k, chain.kept);  // under a stationary start the new K may yet be refused
    chain.peak = max(chain.peak, needed);
    chain.idle = needed > chain.limit ? WAITING : SWEEPING;
}
