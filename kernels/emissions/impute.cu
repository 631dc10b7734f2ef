// Completes a segment's rows, by drawing each missing cell given the row's other cells and its state.
#include "emissions/slots.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) impute_cells(const Arguments args, int) {
    const Team team;
    const Segment segment = args.segments[team.item];
    const Slots slots{args, args.chains[segment.chain]};
    if (slots.chain.idle) return;
    const Stream stream(slots.chain, Purpose::AUGMENT);
    const short* path = args.paths + slots.chain.path;
    for (int position = segment.start + team.rank; position < segment.stop; position += TEAM) {
        const int k = path[position];
        float* completed = args.completed + (slots.chain.path + position) * FEATURE_COUNT;
        if (k >= 0) impute(row_of(slots.values(), position, FEATURE_COUNT), slots.parameters(k), completed, stream, path, position);
    }
}
