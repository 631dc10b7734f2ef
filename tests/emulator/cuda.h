// Enough of CUDA to compile gpuhmm's kernels for runtime.cpp.
#include <math.h>
#include <string.h>

#define __device__
#define __constant__ const
#define __global__
#define __grid_constant__
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#ifdef __SANITIZE_ADDRESS__
#define __shared__ static
#else
#define __shared__ static thread_local  // so the module's thread-local block is its shared memory, to measure and poison
#endif

struct Dimension {
    unsigned x;
};

#pragma GCC visibility push(default)
extern Dimension threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

// A source of −1 asks for a ballot.
unsigned long long meet(unsigned mask, unsigned long long value, int source, bool orders, int line);
void barrier(int line);
int atomic_add(int* target, int amount);
double atomic_add(double* target, double amount);
const char* run_grid(unsigned grid, unsigned block, void (*kernel)());
#pragma GCC visibility pop

namespace {

template <class Value>
Value exchange(unsigned mask, Value value, int source, int line) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = meet(mask, bits, source, false, line);
    memcpy(&value, &bits, sizeof value);
    return value;
}

// An argument's type as NumPy's kind and size.
struct Argument {
    const void* data;
    int kind, size;
};

template <class Type> constexpr int KIND = 'V';
template <> constexpr int KIND<int> = 'i';
template <> constexpr int KIND<float> = 'f';
template <class Type> constexpr int KIND<Type*> = 'P';

template <int... INDICES, class... Parameters>
const char* launch_with(void (*kernel)(Parameters...), unsigned grid, unsigned block, const Argument* given) {
    if constexpr (sizeof...(INDICES) < sizeof...(Parameters)) {
        return launch_with<INDICES..., int(sizeof...(INDICES))>(kernel, grid, block, given);
    } else {
        if (((given[INDICES].kind != KIND<Parameters> || given[INDICES].size != sizeof(Parameters)) || ...))
            return "wrong argument type";
        static const Argument* arguments;
        static void (*function)(Parameters...);
        arguments = given, function = kernel;
        return run_grid(grid, block, [] { function(*static_cast<const Parameters*>(arguments[INDICES].data)...); });
    }
}

template <class... Parameters>
const char* launch(void (*kernel)(Parameters...), unsigned grid, unsigned block, const void* given, int count) {
    if (count != sizeof...(Parameters)) return "wrong argument count";
    return launch_with<>(kernel, grid, block, static_cast<const Argument*>(given));
}

}  // namespace
}  // namespace emulator

#define EXPORT_KERNEL(kernel)                                                                  \
    extern "C" __attribute__((visibility("default"))) const char* launch(                      \
        unsigned grid, unsigned block, const void* arguments, int count) {                     \
        return emulator::launch(kernel, grid, block, arguments, count);                        \
    }

template <class Value>
Value __shfl_sync(unsigned mask, Value value, int source, int width = 32, int line = __builtin_LINE()) {
    return emulator::exchange(mask, value, threadIdx.x % 32 / width * width + source % width, line);
}

template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int distance, int line = __builtin_LINE()) {
    return emulator::exchange(mask, value, threadIdx.x % 32 ^ distance, line);
}

inline unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) { return emulator::meet(mask, vote, -1, false, line); }
inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) { emulator::meet(mask, 0, -1, true, line); }
inline void __syncthreads(int line = __builtin_LINE()) { emulator::barrier(line); }

inline int atomicAdd(int* target, int amount) { return emulator::atomic_add(target, amount); }
inline double atomicAdd(double* target, double amount) { return emulator::atomic_add(target, amount); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline int __double2hiint(double value) { return __builtin_bit_cast(long long, value) >> 32; }
inline int __double2loint(double value) { return __builtin_bit_cast(long long, value); }
inline double __hiloint2double(unsigned high, unsigned low) { return __builtin_bit_cast(double, 1ull * high << 32 | low); }
inline float __fdividef(float above, float below) { return above / below; }
inline int min(int left, int right) { return left < right ? left : right; }
inline int max(int left, int right) { return left > right ? left : right; }
#define cospi(x) cos(M_PI * (x))
