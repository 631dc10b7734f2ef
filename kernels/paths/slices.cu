// Draws each step's slice, uniformly below the probability of the transition that the path makes there, and the ceiling.
#include "random.cuh"
#include "team.cuh"

constexpr int WIDTH = 16;  // block b of a run of 64 steps serves steps b, b + 16, b + 32 and b + 48

extern "C" __global__ void __launch_bounds__(THREADS) draw_slices(const Arguments args, int items) {
    const Team team;
    if (team.item >= items) return;
    Segment& segment = args.segments[team.item];
    const Chain& chain = args.chains[segment.chain];
    if (chain.idle) return;
    const short* path = args.paths + chain.path;
    const float* rows = args.rows + chain.cells;
    float *slices = args.slices + chain.path, least = 1;
    const Stream stream(chain, Purpose::SLICE);
    const int start = segment.start, stop = segment.stop, room = chain.room;
    for (int block = start / (4 * WIDTH) * WIDTH + team.rank; block / WIDTH * 4 * WIDTH < stop; block += TEAM) {
        const Words random = stream.words(block, 0);
#pragma unroll
        for (int word = 0; word < 4; ++word) {
            const int position = (block / WIDTH * 4 + word) * WIDTH + block % WIDTH;
            if (position < start || position >= stop || path[position] < 0) continue;
            const int previous = position ? path[position - 1] : PADDING;
            const float top = fminf(rows[(previous + 1) * room + path[position]], args.slice_ceiling);
            const float level = unit_float(random[word]) * top;
            slices[position] = level, least = fminf(least, level);
        }
    }
    least = team.reduce(least, [](float left, float right) { return fminf(left, right); });
    if (team.rank == 0) segment.least_slice = least;
}
