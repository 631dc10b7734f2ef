// Small lower-triangular matrices, packed by rows.
#pragma once

// Where a row starts, and so the size of a matrix with that many rows.
__device__ constexpr int triangle(int row) { return row * (row + 1) / 2; }

// In place. A row after the pivots, holding b and then c, becomes L⁻¹b and then c − |L⁻¹b|².
__device__ inline void cholesky(double* matrix, int pivots, int rows) {
#pragma unroll 1
    for (int i = 0; i < rows; ++i) {
        double* row = matrix + triangle(i);
        for (int j = 0; j <= i; ++j) {
            const double* earlier = matrix + triangle(j);
            double left = row[j];
            for (int k = 0; k < j; ++k) left -= row[k] * earlier[k];
            row[j] = j < i ? left / earlier[j] : i < pivots ? sqrt(left) : left;
        }
    }
}

__device__ inline void solve_transposed(const double* factor, int size, double* vector) {
#pragma unroll 1
    for (int i = size - 1; i >= 0; --i) {
        const double *row = factor + triangle(i), solved = vector[i] /= row[i];
        for (int j = 0; j < i; ++j) vector[j] -= row[j] * solved;
    }
}
