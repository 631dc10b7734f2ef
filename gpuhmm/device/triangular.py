"""Small lower-triangular matrices, packed by rows, and the copying of such arrays."""

import math

from gpuhmm.device.intrinsics import Pointer, inlined, jitted


@inlined
def triangle(row: int) -> int:
    """Where a row starts, and so the size of a matrix with that many rows."""
    return row * (row + 1) // 2


@jitted
def cholesky(matrix: Pointer, pivots: int, rows: int) -> None:
    """In place. Later rows, holding B and then C, are left with B·L⁻ᵀ and the Schur complement C − B·(L·Lᵀ)⁻¹·Bᵀ."""
    for i in range(rows):
        row = matrix + triangle(i)
        for j in range(i + 1):
            earlier, left = matrix + triangle(j), row[j]
            for k in range(min(j, pivots)):
                left -= row[k] * earlier[k]
            row[j] = left if j >= pivots else left / earlier[j] if j < i else math.sqrt(left)


@jitted
def solve_transposed(factor: Pointer, size: int, vector: Pointer) -> None:
    for i in range(size - 1, -1, -1):
        row = factor + triangle(i)
        vector[i] /= row[i]
        for j in range(i):
            vector[j] -= row[j] * vector[i]


@inlined
def copy(source: Pointer, target: Pointer, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
