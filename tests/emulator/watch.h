// Finds races, and measures depth, in kernels that are compiled with g++'s hooks for accesses and for basic blocks.
//
// Each thread has a vector clock, which only barriers advance: shuffles order no memory. Thread blocks are unordered,
// and so are launches that overlap on streams. Depth is the longest chain of basic blocks that wait on one another.
#include <algorithm>
#include <unordered_map>
#include <vector>

namespace watch {
namespace {

enum Kind { READ, WRITE, ATOMIC };

struct Access {
    unsigned block, thread, clock;
    Kind kind;
};

struct Range {
    const void* start;
    size_t size;
    bool holds(const void* address) const { return size_t(address) - size_t(start) < size; }
};

bool racing;  // whether to look for races
unsigned block;
Range stacks, shared;
void (*fail)(const char*);
std::unordered_map<size_t, std::vector<Access>> history;  // of each two bytes, since their last plain write
std::vector<unsigned> clocks;                             // [thread][what it knows of each other thread]
unsigned long long depths[1024], deepest;

void begin_block(Range own, Range nearby, void (*on_race)(const char*)) {
    ++block, stacks = own, shared = nearby, fail = on_race;
    clocks.assign(racing ? blockDim.x * blockDim.x : 0, 0);
    std::fill_n(depths, blockDim.x, 0);
}

// The threads from `first` on whose lanes are in the mask.
void meet(unsigned first, unsigned count, unsigned mask, bool orders) {
    const auto each = [&](auto action) {
        for (unsigned thread = first; thread < std::min(first + count, blockDim.x); ++thread)
            if (mask >> thread % 32 & 1) action(thread);
    };
    unsigned long long depth = 0;
    if (deepest) each([&](unsigned thread) { depth = std::max(depth, depths[thread]); });
    if (deepest) each([&](unsigned thread) { depths[thread] = depth; });
    if (!racing || !orders) return;
    std::vector<unsigned> known(blockDim.x);
    each([&](unsigned thread) {
        unsigned* own = &clocks[thread * blockDim.x];
        ++own[thread];
        for (unsigned other = 0; other < blockDim.x; ++other) known[other] = std::max(known[other], own[other]);
    });
    each([&](unsigned thread) { std::copy(known.begin(), known.end(), &clocks[thread * blockDim.x]); });
}

void access(const void* address, size_t size, Kind kind) {
    if (!racing || stacks.holds(address) || clocks.empty()) return;
    const unsigned thread = threadIdx.x, *known = &clocks[thread * blockDim.x];
    for (size_t pair = size_t(address) / 2; pair < (size_t(address) + size + 1) / 2; ++pair) {
        std::vector<Access>& earlier = history[pair];
        if (!earlier.empty() && earlier[0].block != block && shared.holds(address)) earlier.clear();
        if (!earlier.empty() && earlier.back().kind == kind && kind != WRITE && earlier.back().block != block) continue;
        bool repeated = false;
        for (Access& other : earlier) {
            const bool own = other.block == block && other.thread == thread;
            const bool ordered = own || (other.block == block && other.clock < known[other.thread]);
            if (!ordered && (kind != other.kind || kind == WRITE)) fail("a race");
            if (own && other.kind == kind) other.clock = known[thread], repeated = true;
        }
        if (kind == WRITE) earlier.clear();
        if (kind == WRITE || !repeated) earlier.push_back({block, thread, known[thread], kind});
    }
}

}  // namespace
}  // namespace watch

#define HOOKS(size)                                                                                     \
    void __tsan_read##size(void* address) { watch::access(address, size, watch::READ); }                \
    void __tsan_write##size(void* address) { watch::access(address, size, watch::WRITE); }              \
    void __tsan_unaligned_read##size(void* address) { watch::access(address, size, watch::READ); }      \
    void __tsan_unaligned_write##size(void* address) { watch::access(address, size, watch::WRITE); }

extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(void* address, size_t size) { watch::access(address, size, watch::READ); }
void __tsan_write_range(void* address, size_t size) { watch::access(address, size, watch::WRITE); }
void __tsan_init() {}
void __sanitizer_cov_trace_pc() { watch::deepest = std::max(watch::deepest, ++watch::depths[threadIdx.x]); }

// A launch that overlaps the one before it keeps its history.
void begin_launch(bool racing, bool overlaps) {
    watch::racing = racing, watch::deepest = 0, watch::clocks.clear();
    if (!overlaps) watch::history = {};
}

unsigned long long depth_of_launch() { return watch::deepest; }
}
