"""The types and primitives of compiled Python, for Numba. `kernels/intrinsics.cuh` has them for CUDA."""
