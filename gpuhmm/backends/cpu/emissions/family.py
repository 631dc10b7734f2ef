"""The emission family's functions, for the code that is compiled for each family.

`backends/assembly.py` gives their contracts.
"""

import sys
from typing import Any

from numba.extending import overload

from gpuhmm.backends.cpu.arguments import Arguments
from gpuhmm.device.intrinsics.compiler import PART_OPTIONS


def _forward(name: str) -> Any:
    """It takes the argument struct first, whose type names the family's module."""

    def forward(args: Arguments, *arguments: Any) -> Any:
        raise TypeError(f"{name} can be called only from compiled code")

    forward.__name__ = forward.__qualname__ = name

    @overload(forward, jit_options=PART_OPTIONS | {"forceinline": True})
    def choose(args, *arguments):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        function = getattr(sys.modules[args.family], name)
        return lambda args, *arguments: function(*arguments)

    return forward


log_density, accumulate, draw, draw_shared = map(_forward, ("log_density", "accumulate", "draw", "draw_shared"))
impute, propose, log_marginal = map(_forward, ("impute", "propose", "log_marginal"))
estimate, deal_density, expand, slide = map(_forward, ("estimate", "deal_density", "expand", "slide"))
