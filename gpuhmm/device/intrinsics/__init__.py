"""The types and primitives of compiled Python, for Numba. `kernels/intrinsics.cuh` has them for CUDA."""

from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.philox import Stream, words
from gpuhmm.device.intrinsics.pointers import Pointer
from gpuhmm.device.intrinsics.vectors import WIDTH, Vector, floats, fma, where

__all__ = ["WIDTH", "Pointer", "Stream", "Vector", "floats", "fma", "inlined", "jitted", "where", "words"]
