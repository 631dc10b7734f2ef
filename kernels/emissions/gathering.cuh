// A warp adds some time points to one state's statistics, in a fixed order.
#pragma once
#include "emissions/slots.cuh"

constexpr int FEW = 9, PASSED_OVER = -1;

struct Gatherer {
    const float* values;
    const TeamOf<WARP> warp;

    // position_of(i) gives each point's position, or PASSED_OVER, for i from `start` up to `stop`.
    template <class Position>
    __device__ void add(double* statistics, int start, int stop, Position position_of) const {
        if constexpr (COUNTED) {
            for (int index = start + warp.rank; index < stop; index += WARP)
                if (const int position = position_of(index); position != PASSED_OVER) add_point(statistics, 0, 1, position);
        } else if constexpr (STATISTIC_COUNT <= FEW) {  // they fit in registers, so the threads split the time points
            double sums[STATISTIC_COUNT] = {};
#pragma unroll 4
            for (int index = start + warp.rank; index < stop; index += WARP)
                if (const int position = position_of(index); position != PASSED_OVER) add_point(sums, 0, 1, position);
#pragma unroll
            for (int index = 0; index < STATISTIC_COUNT; ++index) {
                const double total = warp.sum(sums[index]);
                if (warp.rank == 0) statistics[index] += total;
            }
        } else {  // they split the statistics, and take the time points together
            for (int first = start; first < stop; first += WARP) {
                const int position = first + warp.rank < stop ? position_of(first + warp.rank) : PASSED_OVER;
                for (unsigned points = __ballot_sync(~0u, position != PASSED_OVER); points; points &= points - 1)
                    add_point(statistics, warp.rank, WARP, __shfl_sync(~0u, position, __ffs(points) - 1));
            }
        }
    }

    __device__ void add_point(double* statistics, int thread, int threads, int position) const {
        accumulate(statistics, values + Index(position) * FEATURE_COUNT, thread, threads);
    }
};
