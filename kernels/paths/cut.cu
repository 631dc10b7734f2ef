// Cuts each long sequence into stretches, and holds the path's states at the cuts. gpuhmm/backends/cpu/paths/cut.py says where.
#include "random.cuh"
#include "team.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) cut_sequences(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Lane& lane = args.lanes[args.order[team.item]];
    const Chain& chain = args.chains[lane.chain];
    if (chain.idle || !lane.cuts) return;
    const unsigned fours = (lane.sequence_length + 3) / 4, shift = Stream(chain, Purpose::CUTS).words(lane.sequence_start, 0)[0] % fours;
    const auto cut = [&](Index index) { return int((index * fours + shift) / lane.cuts * 4); };
    const int start = lane.stretch ? cut(lane.stretch - 1) : 0;
    const int stop = lane.stretch < lane.cuts ? cut(lane.stretch) : lane.sequence_length;
    const short* path = args.paths + chain.path + lane.sequence_start;
    lane.start = lane.sequence_start + start, lane.length = stop - start, lane.log_likelihood = 0;
    lane.first_state = start ? path[start] : FREE;
    lane.next_state = stop < lane.sequence_length ? path[stop] : FREE;
}
