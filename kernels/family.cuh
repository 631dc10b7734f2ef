// The emission family's functions. gpuhmm/backends/assembly.py makes them, and gives their contracts.
#pragma once
#include "elementary.cuh"
#include "random.cuh"

#pragma python FAMILY
