"""Launches the kernels of `kernels/` through CuPy."""
