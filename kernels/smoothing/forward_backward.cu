// Filters or smooths each walk, a thread to a draw. gpuhmm/backends/smoothing/passes.py has the algorithm.
//
// A team's threads stand for the elements of the CPU's vectors, so their accesses are contiguous.
#include "family.cuh"
#include "team.cuh"

// One thread's element of each of some vectors.
template <class Element>
struct Vectors {
    Element* first;

    __device__ Element& operator[](Index index) const { return first[index * TEAM]; }
    __device__ Vectors operator+(Index index) const { return {first + index * TEAM}; }
};

__device__ inline Vectors<float> as_vectors(float* floats) { return {floats + Team().rank}; }
__device__ inline Vectors<float> as_floats(Vectors<float> vectors) { return vectors; }
__device__ inline Vectors<int> as_integers(Vectors<float> vectors) { return {reinterpret_cast<int*>(vectors.first)}; }
__device__ inline Vectors<double> as_double_vectors(double* doubles) { return {doubles + Team().rank}; }

__device__ inline bool any_in_team(bool mask) { return Team().sum(int(mask)) > 0; }

__device__ inline void store_sum(float* target, float value) {
    const Team team;
    value = team.sum(value);
    if (team.rank == 0) *target = value;
}

__device__ inline void fill_densities(const Arguments&, Vectors<float> coefficients, int k, const float* values, int steps, Vectors<float> out) {
    for (int state = 0; state < k; ++state)
        for (int step = 0; step < steps; ++step)
            out[step * k + state] = log_density(coefficients + state * COEFFICIENT_COUNT, values + step * FEATURE_COUNT);
}

#pragma python gpuhmm.backends.smoothing.passes take_walk

extern "C" __global__ void __launch_bounds__(THREADS) forward_backward(const Arguments args, int items) {
    const Team team;
    if (team.item < items) take_walk(args, args.walks[team.item], as_vectors(args.scratch + args.offsets[team.item]));
}
