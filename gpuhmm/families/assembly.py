"""Join a family's parts into the one module of functions that both backends compile.

A part covers one column, or several that depend on one another. Its module has some of the functions below. Each takes
whichever of the listed parameters it needs, by name, and any of the part's constants. Pointers arrive moved on to the
part's own entries, and the parts' results are added up.
"""

import hashlib
import inspect
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from gpuhmm.backends.specialisation import Specialisation

FUNCTIONS = {
    # log2 of an observation's density, less any constant that `log_offset` holds; 0 if it is missing.
    "log_density": ("coefficients observation", "Vector"),
    # Adds a point to its state's statistics. Of `threads` that do so together, each adds to different entries.
    "accumulate": ("statistics observation parameters priors stream position thread threads", "None"),
    # Draws a state's parameters, from the prior if its statistics are 0, and sets its coefficients.
    "draw": ("statistics priors shared parameters coefficients stream k", "None"),
    # Draws the scale or rate that the states share, from the `occupied` states' parameters, which are `stride` apart.
    "draw_shared": ("priors shared parameters stride occupied stream", "None"),
    # The statistics' log marginal likelihood.
    "log_marginal": ("statistics priors shared work", "float"),
    # The coefficients of a state near the centre of its posterior, for a deal. It may overwrite the statistics.
    "estimate": ("statistics priors shared work coefficients", "None"),
}
# For each pointer, the count that it is moved on by.
POINTERS = {"observation": "feature_count", "priors": "prior_count", "shared": "columns"}
POINTERS |= {f"{name}s": f"{name}_count" for name in ("parameter", "coefficient", "statistic")}
OTHER_TYPES = {"stream": "Stream", "work": "Pointer"}
HEAD = """
from gpuhmm.device.intrinsics.compiler import inlined, jitted
from gpuhmm.device.intrinsics.philox import Stream, substream
from gpuhmm.device.intrinsics.pointers import Pointer, stack_doubles
from gpuhmm.device.intrinsics.vectors import Vector
"""


class Part(NamedTuple):
    """The counts and flags are as in `Specialisation`."""

    module: str
    columns: int
    feature_count: int
    prior_count: int
    parameter_count: int
    coefficient_count: int
    statistic_count: int
    most_missing: int = 0
    room: int = 0  # doubles on the stack, for the functions that take `room`
    tiled: bool = True
    moments: bool = False
    counted: bool = False


@cache
def assemble(*parts: Part) -> Specialisation:
    imports = [f"import {part.module} as part{place}" for place, part in enumerate(parts)]
    functions = ["\n    ".join(_function(name, parts)) for name in FUNCTIONS]
    code = "\n".join([f"# {_library_digest()}", HEAD, *imports, f"__all__ = {list(FUNCTIONS)}", *functions, ""])
    return Specialisation(
        code,
        **{count: sum(getattr(part, count) for part in parts) for count in POINTERS.values()},
        most_missing=max(part.most_missing for part in parts),
        tiled=all(part.tiled for part in parts),
        moments=len(parts) == 1 and parts[0].moments,
        counted=all(part.counted for part in parts),
    )


def _function(name: str, parts: Sequence[Part]) -> Iterator[str]:
    """Its lines."""
    parameters, result = FUNCTIONS[name][0].split(), FUNCTIONS[name][1]
    types = ("Pointer" if one in POINTERS else OTHER_TYPES.get(one, "int") for one in parameters)
    yield f"@inlined\ndef {name}({', '.join(map('{}: {}'.format, parameters, types))}) -> {result}:"
    yield f"room = stack_doubles({max(1, *(part.room for part in parts))})"
    calls, offsets = [], Counter[str]()
    for place, part in enumerate(parts):
        if function := getattr(import_module(part.module), name, None):
            given = {one: str(int(value)) for one, value in part._asdict().items() if one not in ("module", "room")}
            given |= {one: f"{one} + {offsets[count]}" for one, count in POINTERS.items()}
            given["stream"] = f"substream(stream, {place})"
            arguments = (given.get(one, one) for one in inspect.signature(function).parameters)
            calls.append(f"part{place}.{name}({', '.join(arguments)})")
        offsets.update({count: getattr(part, count) for count in POINTERS.values()})
    yield from calls if result == "None" else [f"return {' + '.join(calls) or 0.0}"]


@cache
def _library_digest() -> str:
    """So that an edit to a built-in family recompiles it."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()
