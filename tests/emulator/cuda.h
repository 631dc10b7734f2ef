// Enough of CUDA to run gpuhmm's kernels on a CPU. Each thread is a fiber, which runs until a shuffle or a barrier.
// It is stricter than a GPU: all the threads that a barrier names must be alive and reach the same line.
#include <link.h>
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define __device__
#define __global__
#define __grid_constant__
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#ifdef __SANITIZE_ADDRESS__
#define __shared__ static
#else
#define __shared__ static thread_local  // so the module's thread-local block is its shared memory, to measure and poison
#endif

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr int MAX_THREADS = 1024, MAX_SHARED = 48 * 1024, STACK = 256 * 1024;

struct Context {
    ucontext_t start;
    jmp_buf resume;
    bool begun;
};

// swapcontext makes a system call, so it only starts a fiber, except where the sanitizer must see every switch.
__attribute__((noinline)) void switch_to(Context& from, Context& to) {
#ifdef __SANITIZE_ADDRESS__
    swapcontext(&from.start, &to.start);
#else
    from.begun = true;
    if (_setjmp(from.resume)) return;
    if (to.begun) _longjmp(to.resume, 1);
    setcontext(&to.start);
#endif
}

struct Thread {
    Context context;
    void* stack;
    bool created, finished, waiting;
    int line, source;  // a source of −1 asks for a ballot
    unsigned mask;
    unsigned long long value, result;
};

Thread threads[MAX_THREADS];
Context scheduler;
unsigned arrived[MAX_THREADS / 32], at_barrier;
const char* error;
void (*body)();

void yield() { switch_to(threads[threadIdx.x].context, scheduler); }

void fail(const char* message) {
    error = message;
    yield();
}

void fiber() {
    for (;;) {
        body();
        threads[threadIdx.x].finished = true;
        yield();
    }
}

unsigned long long meet(unsigned mask, unsigned long long value, int source, int line) {
    const unsigned lane = threadIdx.x % 32;
    Thread *warp = threads + (threadIdx.x - lane), &self = warp[lane];
    if (!(mask >> lane & 1) || (source >= 0 && !(mask >> source & 1))) fail("a thread is outside its own mask");
    self.mask = mask, self.value = value, self.source = source, self.line = line, self.waiting = true;
    unsigned& here = arrived[threadIdx.x / 32] |= 1u << lane;
    if ((here & mask) == mask) {
        here &= ~mask;
        unsigned ballot = 0;
        for (int other = 0; other < 32; ++other) ballot |= unsigned(mask >> other & 1 && warp[other].value) << other;
        for (int other = 0; other < 32; ++other) {
            if (!(mask >> other & 1)) continue;
            Thread& thread = warp[other];
            if (thread.mask != mask || thread.line != line) fail("divergent barrier");
            thread.result = thread.source < 0 ? ballot : warp[thread.source].value, thread.waiting = false;
        }
    }
    yield();
    return self.result;
}

template <class Value>
Value exchange(unsigned mask, Value value, int source, int line) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = meet(mask, bits, source, line);
    memcpy(&value, &bits, sizeof value);
    return value;
}

void barrier(int line) {
    threads[threadIdx.x].line = line, threads[threadIdx.x].waiting = true;
    if (++at_barrier == blockDim.x) {
        at_barrier = 0;
        for (unsigned index = 0; index < blockDim.x; ++index) {
            if (threads[index].line != line) fail("divergent barrier");
            threads[index].waiting = false;
        }
    }
    yield();
}

void create(Thread& thread) {
    if (!thread.stack) thread.stack = mmap(nullptr, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    getcontext(&thread.context.start);
    thread.context.start.uc_stack = {thread.stack, 0, STACK};
    makecontext(&thread.context.start, fiber, 0);
    thread.context.begun = false, thread.created = true;
}

// Threads run upwards in some blocks and downwards in others, so that a missing barrier shows in either direction.
void run_block(bool upwards) {
    memset(arrived, 0, sizeof arrived), at_barrier = 0;
    for (unsigned index = 0; index < blockDim.x; ++index) {
        if (!threads[index].created) create(threads[index]);
        threads[index].finished = threads[index].waiting = false;
    }
    for (bool ran = true; ran && !error;) {
        ran = false;
        for (unsigned index = 0; index < blockDim.x && !error; ++index) {
            Thread& thread = threads[threadIdx.x = upwards ? index : blockDim.x - 1 - index];
            if (!thread.finished && !thread.waiting) ran = true, switch_to(scheduler, thread.context);
        }
    }
    for (unsigned index = 0; index < blockDim.x && !error; ++index)
        if (!threads[index].finished) error = "divergent barrier";
}

struct { void* data; size_t size; } shared_memory;

int find_shared_memory(dl_phdr_info* module, size_t, void*) {
    bool ours = false;
    size_t size = 0;
    for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; ++part) {
        ours |= part->p_type == PT_LOAD && size_t(&shared_memory) - module->dlpi_addr - part->p_vaddr < part->p_memsz;
        if (part->p_type == PT_TLS) size = part->p_memsz;
    }
    if (ours) shared_memory = {module->dlpi_tls_data, size};
    return ours;
}

const char* run_grid(unsigned grid, unsigned block) {
    static unsigned launches;
    if (block < 1 || block > MAX_THREADS) return "too many threads, or none";
    if (grid < 1) return "an empty grid";
    dl_iterate_phdr(find_shared_memory, nullptr);
    if (shared_memory.size > MAX_SHARED) return "too much shared memory";
#ifdef __x86_64__
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);  // no subnormals, as CuPy compiles with -ftz=true
#endif
    gridDim.x = grid, blockDim.x = block, error = nullptr, ++launches;
    for (blockIdx.x = 0; blockIdx.x < grid && !error; ++blockIdx.x) {
        if (shared_memory.data) memset(shared_memory.data, 0xFF, shared_memory.size);
        run_block((launches + blockIdx.x) % 2);
    }
#ifdef __x86_64__
    _mm_setcsr(mode);
#endif
    if (error)
        for (Thread& thread : threads) thread.created = false;
    return error;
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
        body = [] { function(*static_cast<const Parameters*>(arguments[INDICES].data)...); };
        return run_grid(grid, block);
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

inline unsigned __ballot_sync(unsigned mask, bool vote, int line = __builtin_LINE()) { return emulator::meet(mask, vote, -1, line); }
inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) { emulator::meet(mask, 0, -1, line); }
inline void __syncthreads(int line = __builtin_LINE()) { emulator::barrier(line); }

inline int atomicAdd(int* target, int amount) { return (*target += amount) - amount; }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
inline int min(int left, int right) { return left < right ? left : right; }
inline int max(int left, int right) { return left > right ? left : right; }
#define cospi(x) cos(M_PI * (x))
