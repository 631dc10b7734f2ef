// Counter-based random numbers: a draw is a pure function of its chain, sweep, purpose and two indices.
#pragma once
#include "state.cuh"

enum class Purpose {
    START, PATH, PHANTOM, REDO, ROWS, EMISSION, AUGMENT, SHARED, ALPHA, STICKINESS, GAMMA, K,
    SLICE, STICK, SPLIT, TABLES, WEIGHTS, MOVE, SIDES, SHARE, CUTS,
};

struct Words {
    unsigned word[4];
    __device__ unsigned operator[](int index) const { return word[index]; }

    // By the two low bits of an index that is not a constant, which would otherwise put the words in local memory.
    __device__ unsigned choose(int index) const { return index & 2 ? (index & 1 ? word[3] : word[2]) : (index & 1 ? word[1] : word[0]); }
};

struct Stream {
    unsigned long long key;
    unsigned sweep, purpose;

    __device__ Stream(const Chain& chain, Purpose purpose) : key(chain.key), sweep(chain.sweep), purpose(unsigned(purpose)) {}

    // Philox4x32-10 (Salmon et al. 2011).
    __device__ Words words(unsigned first, unsigned second, unsigned attempt = 0) const {
        Words w = {first, second, sweep, (purpose << 24) + attempt};
        unsigned low = key, high = key >> 32;
#pragma unroll
        for (int round = 0; round < 10; ++round) {
            const unsigned long long top = 0xD2511F53ull * w[0], bottom = 0xCD9E8D57ull * w[2];
            w = {unsigned(bottom >> 32) ^ w[1] ^ low, unsigned(bottom), unsigned(top >> 32) ^ w[3] ^ high, unsigned(top)};
            low += 0x9E3779B9u, high += 0xBB67AE85u;
        }
        return w;
    }

    // A path's word for one step: four steps share a block.
    __device__ unsigned step_word(int position) const { return words(position / 4, 0).choose(position); }
};

// Strictly inside (0, 1).
__device__ inline double unit(unsigned word) { return (word + 0.5) * 0x1p-32; }

// Strictly inside (0, 1) in float32, so that its product with x is below x.
__device__ inline float unit_float(unsigned word) {
    return fminf(fmaf(float(int(word >> 1)), 0x1p-31f, 0x1p-32f), 1 - 0x1p-24f);
}

__device__ inline double uniform(Stream stream, int first, int second) { return unit(stream.words(first, second)[0]); }

__device__ inline double box_muller(unsigned radius, unsigned angle) {
    return sqrt(-2 * log(unit(radius))) * cospi(unit(angle));
}

__device__ inline double normal(Stream stream, int first, int second) {
    const Words block = stream.words(first, second);
    return box_muller(block[0], block[1]);
}

// The log of a Gamma(shape, 1) draw, by Marsaglia and Tsang's method. Logs keep tiny shapes from underflowing.
inline __device__ __noinline__ double log_gamma(double shape, Stream stream, int first, int second) {
    const double centre = shape + (shape < 1 ? 2.0 / 3 : -1.0 / 3), step = 1 / sqrt(9 * centre);
    for (unsigned attempt = 0;; ++attempt) {
        const Words block = stream.words(first, second, attempt);
        const double x = box_muller(block[0], block[1]), root = 1 + step * x;
        if (root <= 0) continue;
        const double cube = root * root * root, level = unit(block[2]);
        const bool squeezed = level < 1 - 0.0331 * (x * x) * (x * x);
        // The test is negated so that a NaN shape ends the loop.
        if (squeezed || !(log(level) >= 0.5 * x * x + centre * (1 - cube + log(cube))))
            return log(centre * cube) + (shape < 1 ? log(unit(block[3])) / shape : 0);
    }
}
