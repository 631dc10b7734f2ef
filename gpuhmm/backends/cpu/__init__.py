"""The operations in Numba."""
