// Merges each draw's states into regimes, a thread to a draw. gpuhmm/backends/merging/ has the algorithm.
//
// The CPU has a draw's states across its vectors. Here a vector is one state's number.
#include "family.cuh"
#include "team.cuh"

__device__ inline float* as_vectors(float* numbers) { return numbers; }
__device__ inline float* as_floats(float* numbers) { return numbers; }
__device__ inline double* as_doubles(float* numbers) { return reinterpret_cast<double*>(numbers); }
__device__ inline int vectors_for(int states) { return states; }
__device__ inline float sum_of(float value) { return value; }
__device__ inline float largest(float value) { return value; }

__device__ inline void state_densities(const Arguments&, const float* coefficients, int k, const float* values, int steps, float*, float* out) {
    for (int state = 0; state < k; ++state)
        for (int step = 0; step < steps; ++step)
            out[step * k + state] = log_density(coefficients + state * COEFFICIENT_COUNT, values + step * FEATURE_COUNT);
}

#pragma python gpuhmm.backends.merging.cut merge_draw

extern "C" __global__ void __launch_bounds__(THREADS) merge_states(const __grid_constant__ Arguments args, int items) {
    const Team team;
    if (team.item < items) merge_draw(args, args.merges[team.item], args.scratch + args.offsets[team.item]);
}
