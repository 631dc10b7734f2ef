// Runs a grid on the CPU. Each thread is a fiber, which runs until a shuffle or a barrier.
// It is stricter than a GPU: all the threads that a barrier names must be alive and reach the same line.
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "cuda.h"
#include "watch.h"

Dimension threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr int MAX_THREADS = 1024, MAX_SHARED = 48 * 1024, STACK = 256 * 1024;

struct Context {
    ucontext_t start;
    void* resume[5];
    bool begun;
};

// swapcontext makes a system call, and under the address sanitizer it wipes a stack's red zones. These do neither.
__attribute__((noinline, no_sanitize_address)) void jump_to(Context& to) {
    if (to.begun) __builtin_longjmp(to.resume, 1);
    setcontext(&to.start);
}

__attribute__((noinline, no_sanitize_address)) void switch_to(Context& from, Context& to) {
    from.begun = true;
    if (!__builtin_setjmp(from.resume)) jump_to(to);
}

struct Thread {
    Context context;
    bool created, finished, waiting;
    int line, source;
    unsigned mask;
    unsigned long long value, result;
};

Thread threads[MAX_THREADS];
char* const stacks = static_cast<char*>(
    mmap(nullptr, size_t(MAX_THREADS) * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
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

void create(Thread& thread) {
    getcontext(&thread.context.start);
    thread.context.start.uc_stack = {stacks + (&thread - threads) * STACK, 0, STACK};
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

int find_shared_memory(dl_phdr_info* module, size_t, void* code) {
    bool ours = false;
    size_t size = 0;
    for (const ElfW(Phdr)* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; ++part) {
        ours |= part->p_type == PT_LOAD && size_t(code) - module->dlpi_addr - part->p_vaddr < part->p_memsz;
        if (part->p_type == PT_TLS) size = part->p_memsz;
    }
    if (ours) shared_memory = {module->dlpi_tls_data, size};
    return ours;
}

}  // namespace

unsigned long long meet(unsigned mask, unsigned long long value, int source, bool orders, int line) {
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
        watch::meet(threadIdx.x - lane, 32, mask, orders);
    }
    yield();
    return self.result;
}

void barrier(int line) {
    threads[threadIdx.x].line = line, threads[threadIdx.x].waiting = true;
    if (++at_barrier == blockDim.x) {
        at_barrier = 0;
        for (unsigned index = 0; index < blockDim.x; ++index) {
            if (threads[index].line != line) fail("divergent barrier");
            threads[index].waiting = false;
        }
        watch::meet(0, blockDim.x, ~0u, true);
    }
    yield();
}

int atomic_add(int* target, int amount) {
    watch::access(target, sizeof *target, watch::ATOMIC);
    return (*target += amount) - amount;
}

double atomic_add(double* target, double amount) {
    watch::access(target, sizeof *target, watch::ATOMIC);
    return (*target += amount) - amount;
}

const char* run_grid(unsigned grid, unsigned block, void (*kernel)()) {
    static unsigned launches;
    if (block < 1 || block > MAX_THREADS) return "too many threads, or none";
    if (grid < 1) return "an empty grid";
    dl_iterate_phdr(find_shared_memory, reinterpret_cast<void*>(body = kernel));
    if (shared_memory.size > MAX_SHARED) return "too much shared memory";
#ifdef __x86_64__
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);  // no subnormals, as CuPy compiles with -ftz=true
#endif
    gridDim.x = grid, blockDim.x = block, error = nullptr, ++launches;
    for (blockIdx.x = 0; blockIdx.x < grid && !error; ++blockIdx.x) {
        // It has no address until a thread has used it.
        if (shared_memory.size && !shared_memory.data) dl_iterate_phdr(find_shared_memory, reinterpret_cast<void*>(body));
        if (shared_memory.data) memset(shared_memory.data, 0xFF, shared_memory.size);
        watch::begin_block({stacks, size_t(MAX_THREADS) * STACK}, {shared_memory.data, shared_memory.size}, fail);
        run_block((launches + blockIdx.x) % 2);
    }
#ifdef __x86_64__
    _mm_setcsr(mode);
#endif
    if (error)
        for (Thread& thread : threads) thread.created = false;
    return error;
}

}  // namespace emulator
