// A warp's view of its chain's path as a partition of the time points, with the rows and the emissions integrated out.
//
// Every thread follows the same logic on the same numbers, and they share out the loops over cells and time points.
// The proposals work in parts of the chain's slot that are idle while they run: trial counts in `log_rows`, and statistics
// and parameters in the entries after the occupied states'.
#pragma once
#include "emissions/slots.cuh"

struct Partition {
    const Arguments& args;
    Chain& chain;  // a copy, whose K and K+ follow the proposals
    const Team team;

    __device__ Margin& margin(int k) const { return args.margins[chain.states + k]; }
    __device__ int* counts() const { return args.counts + chain.cells; }
    __device__ int* trial() const { return reinterpret_cast<int*>(args.log_rows + chain.cells); }
    __device__ Slots slots() const { return {args, chain}; }
    __device__ double* statistics(int k) const { return slots().statistics(k); }
    __device__ double* merged_statistics() const { return statistics(chain.k_plus); }
    __device__ int rows(int size) const { return args.mixture ? 1 : size + 1; }

    // With K states, for the telescoping models.
    __device__ double cell_weight(int k) const { return args.dynamic ? chain.alpha / k : chain.alpha; }
    __device__ double row_mass(int k) const { return (args.dynamic || args.infinite ? 1 : k) * chain.alpha + chain.stickiness; }

    // Runs body(i) for i below `count`, after all earlier reads and before all later ones.
    template <class Body>
    __device__ void each(int count, Body body) const {
        team.sync();
        for (int index = team.rank; index < count; index += TEAM) body(index);
        team.sync();
    }

    template <class Body>
    __device__ void once(Body body) const {
        each(1, [&](int) { body(); });
    }

    template <class Body>
    __device__ void each_cell(int size, Body body) const {
        each(rows(size) * size, [&](int cell) { body(cell / size, cell % size, cell / size * chain.room + cell % size); });
    }

    // What one thread works out, for all of them.
    template <class Body>
    __device__ double from_one(Body body) const {
        double value = 0;
        once([&] { value = body(); });
        return __shfl_sync(team.mask(), value, 0);
    }

    struct Column {
        int total, used;  // a state's time points, and the number of rows that lead to it
    };

    __device__ Column column(const int* matrix, int size, int k) const {
        Column found = {};
        for (int row = 0; row < rows(size); ++row)
            found.total += matrix[row * chain.room + k], found.used += matrix[row * chain.room + k] > 0;
        return found;
    }

    __device__ int row_total(const int* matrix, int size, int row) const {
        int total = 0;
        for (int k = 0; k < size; ++k) total += matrix[row * chain.room + k];
        return total;
    }

    // Of these counts over `size` labels, `occupied` of them in use, jointly with K = k, or for the infinite model with β.
    __device__ double log_probability(const int* matrix, int size, int occupied, int k) const {
        const bool own_start = !args.infinite && !args.mixture;
        const double start_mass = own_start ? k * args.initial : chain.alpha * (args.infinite || args.dynamic ? 1 : k);
        double total = 0;
        each(rows(size) * (size + 1), [&](int index) {  // a row's last term is its denominator
            const int row = index / (size + 1), label = index % (size + 1);
            const int count = label < size ? matrix[row * chain.room + label] : row_total(matrix, size, row);
            if (!count) return;
            double prior = row ? row_mass(k) : start_mass;
            if (label < size) {
                const double weight = args.infinite ? chain.alpha * exp(margin(label).log_weight) : cell_weight(k);
                prior = own_start && !row ? args.initial : weight + (row == label + 1 ? chain.stickiness : 0);
            }
            total += (label < size ? 1 : -1) * log_rising(prior, count);
        });
        if (chain.named && !team.rank) total -= log_rising(max(k + 1 - chain.named, 1), chain.named);  // these have only one labelling
        if (!args.infinite) return team.sum(total) + args.k_weights[occupied * (args.k_max + 1) + k];
        each(size, [&](int label) { total -= column(matrix, size, label).total ? margin(label).log_weight : 0; });
        return team.sum(total) + occupied * log(chain.gamma);
    }
};
