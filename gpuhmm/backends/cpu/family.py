"""Calls from the operations to the emission family that they are being compiled for.

A family's module defines the first four, and the last two if it is collapsible.
`docs/architecture.md` gives their contracts.
"""

import math
import sys
from typing import Any

from numba.extending import overload

from gpuhmm.backends.cpu.compiler import PART_OPTIONS, inlined, jitted
from gpuhmm.backends.cpu.elementary import maximum
from gpuhmm.backends.cpu.pointers import Pointer, Record, State, as_floats, as_vectors
from gpuhmm.backends.cpu.vectors import WIDTH, Vector, floats, largest


def _forward(name: str) -> Any:
    def call(state: State, *arguments: Any) -> Any:
        raise TypeError(f"{name} can be called only from compiled code")

    call.__name__ = call.__qualname__ = name

    @overload(call, jit_options={"forceinline": True, **PART_OPTIONS})
    def choose(state, *arguments):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        function = getattr(sys.modules[state.family], name)
        return lambda state, *arguments: function(state, *arguments)

    return call


log_density, accumulate, draw, shared_term = map(_forward, ("log_density", "accumulate", "draw", "shared_term"))
log_marginal, estimate = map(_forward, ("log_marginal", "estimate"))


@inlined
def vectors_for(states: int) -> int:
    return (states + WIDTH - 1) // WIDTH


@jitted
def pack_states(state: State, chain: Record, packed: Pointer) -> Pointer:
    """Lay out a chain's coefficients with states across the vector, and return the first free place after them.

    Padding repeats state 0, so that it never changes the largest density.
    """
    count = state.coefficient_count
    source = state.coefficients + chain.states * count
    for k in range(vectors_for(chain.k) * WIDTH):
        for index in range(count):
            packed[(k // WIDTH * count + index) * WIDTH + k % WIDTH] = source[(k if k < chain.k else 0) * count + index]
    return as_floats(as_vectors(packed) + vectors_for(chain.k) * count)


@inlined
def fill_densities(state: State, packed: Pointer, groups: int, observation: Pointer, densities: Pointer) -> Vector:
    """Write every state's log2 density of one observation, and return the largest."""
    best = floats(-math.inf)
    for group in range(groups):
        density = log_density(state, as_vectors(packed) + group * state.coefficient_count, observation)
        as_vectors(densities)[group] = density
        best = maximum(density, best)
    return largest(best)
