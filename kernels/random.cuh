// Counter-based random numbers: a draw is a pure function of its chain, sweep, purpose and two indices.
#pragma once
#include "intrinsics.cuh"
#include "layout.cuh"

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

__device__ inline Words words(Stream stream, unsigned first, unsigned second, unsigned attempt) { return stream.words(first, second, attempt); }
__device__ inline Stream stream_of(const Arguments&, const Chain& chain, int purpose) { return {chain, Purpose(purpose)}; }
__device__ inline Stream substream(Stream stream, int part) { return stream.key += part, stream; }

// Strictly inside (0, 1) in float32, so that its product with x is below x.
__device__ inline float unit_float(unsigned word) {
    return fminf(fmaf(float(int(word >> 1)), 0x1p-31f, 0x1p-32f), 1 - 0x1p-24f);
}

#pragma python gpuhmm.device.variates unit uniform box_muller normal draw_log_gamma
