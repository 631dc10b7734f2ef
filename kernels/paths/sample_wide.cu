// Step 1, above 32 states: a thread block to a lane, with the states dealt out among its threads.
//
// Each thread walks the whole shared vector anyway, so it finds maxima and sums for itself, with no reduction.
#include "family.cuh"
#include "paths/messages.cuh"

struct Wide {
    const Arguments& args;
    Lane& lane;
    const Chain& chain;
    const int states, room;
    float* const messages;  // [step][state]
    float *const current, *const work;

    __device__ float level(int step) const { return SLICED ? args.slices[chain.path + lane.start + step] : 0; }

    __device__ float largest(const float* values) const {
        float best = -infinity();
        for (int k = 0; k < states; ++k) best = fmaxf(best, values[k]);
        return best;
    }

    __device__ float predict(int step, int k) const {
        const float *column = args.rows + chain.cells + k, open_above = level(step);
        if (step == 0) return lane.first_state == FREE ? carry(args, 0, 1, column[0], open_above) : k == lane.first_state;
        float total = 0;
#pragma unroll 4
        for (int j = 0; j < states; ++j) total = carry(args, total, current[j], column[(j + 1) * room], open_above);
        return total;
    }

    __device__ Scaling filter() const {
        Scaling scaling;
        int power = TOP_POWER;
        for (int step = 0; step < lane.length; ++step) {
            const float* observation = args.values + (chain.values + lane.start + step) * FEATURE_COUNT;
            for (int k = threadIdx.x; k < states; k += blockDim.x)
                work[k] = log_density(args.coefficients + (chain.states + k) * COEFFICIENT_COUNT, observation);
            __syncthreads();
            const float shift = largest(work);
            float* stored = messages + Index(step) * states;
            for (int k = threadIdx.x; k < states; k += blockDim.x)
                stored[k] = next_message(predict(step, k), work[k] - shift, power);
            __syncthreads();
            for (int k = threadIdx.x; k < states; k += blockDim.x) current[k] = stored[k];
            __syncthreads();
            const float top = largest(current);
            scaling.add(shift, power, top);
            power = rescaling_power(top);
        }
        return scaling;
    }

    // Running sums go within fours and then across them, as on every other route. Counts those up to the target.
    __device__ float cumulate(float target, int& passed) const {
        float total = 0;
        passed = 0;
        for (int j = 0; j < states; j += 4) {
            float within = 0;
            for (int i = j; i < j + 4; ++i) within += i < states ? work[i] : 0, passed += total + within <= target;
            total += within;
        }
        return total;
    }

    __device__ float sample_back() const {
        const Stream stream(chain, Purpose::PATH);
        int following = lane.next_state;
        float last_total = 0;
        for (int step = lane.length - 1; step >= 0; --step) {
            const float* stored = messages + Index(step) * states;
            const float* column = args.rows + chain.cells + room + following;
            __syncthreads();
            for (int j = threadIdx.x; j < states; j += blockDim.x)
                work[j] = following == FREE ? stored[j] : carry(args, 0, stored[j], column[j * room], level(step + 1));
            __syncthreads();
            const int position = lane.start + step;
            int passed;
            const float total = cumulate(0, passed);
            cumulate(unit_float(stream.step_word(position)) * total, passed);
            if (step == lane.length - 1) last_total = total;
            following = min(passed, states - 1);
            if (threadIdx.x == 0) {
                args.paths[chain.path + position] = following;
                if (stored[following] < NEAR_FLOOR && is_phantom(chain, position, stored[following])) lane.redo = 1;
            }
        }
        return last_total;
    }
};

extern "C" __global__ void __launch_bounds__(256) sample_paths(const Arguments args, int start, int) {
    __shared__ float current[MAX_STATES], work[MAX_STATES];
    Lane& lane = args.lanes[args.order[start + blockIdx.x]];
    const Chain& chain = args.chains[lane.chain];
    if (chain.idle || !lane.length) return;
    const Wide wide{args, lane, chain, chain.k, chain.room, args.scratch + args.offsets[start + blockIdx.x], current, work};
    const Scaling scaling = wide.filter();
    const float last_total = wide.sample_back();
    if (threadIdx.x == 0) scaling.finish(lane, last_total, false);  // this thread has marked any phantom
}
